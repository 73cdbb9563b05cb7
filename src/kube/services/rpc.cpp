#include "kube/services/rpc.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/server_builder.h>

#include <atomic>
#include <future>

#include "base/error.h"
#include "base/log.h"

namespace tranche::kube {
namespace {

constexpr int kLargestMessageBytes = 16 << 20;

grpc::ByteBuffer buffer_of(const std::string& bytes) {
  const grpc::Slice slice(bytes);
  return {&slice, 1};
}

std::string bytes_of(const grpc::ByteBuffer& buffer) {
  grpc::Slice slice;
  return buffer.DumpToSingleSlice(&slice).ok() ? std::string(slice.begin(), slice.end()) : "";
}

// It deletes itself once the call is over, which is never before Finish.
class Call final : public grpc::ServerGenericBidiReactor, RpcServer::Replies {
 public:
  Call(std::string name, const RpcServer::Method* method) : name_(std::move(name)), method_(method) {
    method_ != nullptr ? StartRead(&request_) : Finish({grpc::StatusCode::UNIMPLEMENTED, name_});
  }

 private:
  void OnReadDone(bool ok) override {
    if (!ok) return Finish({grpc::StatusCode::INVALID_ARGUMENT, "the call has no request"});
    std::thread([this] { Finish(answer()); }).detach();
  }
  void OnWriteDone(bool ok) override { std::exchange(written_, {}).set_value(ok); }
  void OnCancel() override { cancelled_ = true; }
  void OnDone() override { delete this; }

  grpc::Status answer() {
    try {
      (*method_)(bytes_of(request_), *this);
      return grpc::Status::OK;
    } catch (const std::exception& error) {
      log_line(text("{}: {}", name_, error.what()));
      return {grpc::StatusCode::UNKNOWN, error.what()};
    }
  }

  void send(const std::string& message) override {
    const grpc::ByteBuffer buffer = buffer_of(message);
    std::future<bool> sent = written_.get_future();
    StartWrite(&buffer);
    if (!sent.get()) cancelled_ = true;
  }
  bool cancelled() override { return cancelled_; }

  const std::string name_;
  const RpcServer::Method* method_;
  grpc::ByteBuffer request_;
  std::promise<bool> written_;
  std::atomic<bool> cancelled_ = false;
};

}  // namespace

struct RpcServer::Core final : grpc::CallbackGenericService {
  grpc::ServerGenericBidiReactor* CreateReactor(grpc::GenericCallbackServerContext* context) override {
    const auto found = methods.find(context->method());
    return new Call(context->method(), found != methods.end() ? &found->second : nullptr);
  }

  Methods methods;
  std::unique_ptr<grpc::Server> server;
};

RpcServer::Method RpcServer::unary(std::function<std::string(const std::string&)> answer) {
  return [one = std::move(answer)](const std::string& request, Replies& replies) { replies.send(one(request)); };
}

RpcServer::RpcServer(const std::string& socket, Methods methods) : core_(std::make_unique<Core>()) {
  core_->methods = std::move(methods);
  grpc::ServerBuilder builder;
  builder.AddListeningPort("unix:" + socket, grpc::InsecureServerCredentials());
  builder.RegisterCallbackGenericService(core_.get());
  core_->server = builder.BuildAndStart();
  if (!core_->server) fail(Code::kUnavailable, "cannot listen on {}; check the chart's host.kubeletDirectory", socket);
}

RpcServer::~RpcServer() { core_->server->Shutdown(std::chrono::system_clock::now()); }

std::string call_rpc(const std::string& socket, const std::string& method, const std::string& request,
                     Duration patience) {
  grpc::ChannelArguments arguments;
  arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, "localhost");
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);  // or it inherits the back-off of a call that failed
  arguments.SetMaxReceiveMessageSize(kLargestMessageBytes);
  grpc::GenericStub stub(grpc::CreateCustomChannel("unix:" + socket, grpc::InsecureChannelCredentials(), arguments));
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + patience);
  const grpc::ByteBuffer sent = buffer_of(request);
  grpc::ByteBuffer received;
  const auto outcome = std::make_shared<std::promise<grpc::Status>>();
  std::future<grpc::Status> ended = outcome->get_future();
  stub.UnaryCall(&context, method, {}, &sent, &received,
                 [outcome](const grpc::Status& status) { outcome->set_value(status); });
  const grpc::Status status = ended.get();
  if (!status.ok()) fail(Code::kUnavailable, "{} at {}: {}", method, socket, status.error_message());
  return bytes_of(received);
}

}  // namespace tranche::kube
