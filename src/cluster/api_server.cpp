#include "cluster/api_server.h"

#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "base/error.h"
#include "base/process.h"
#include "base/socket.h"
#include "base/spawn.h"
#include "http/status.h"
#include "http/trip.h"

namespace tranche::cluster {
namespace {

constexpr const char* kAccount = "/var/run/secrets/kubernetes.io/serviceaccount";
constexpr Duration kLongestWatch = 5min;

ApiServer::Transport as_service_account(const std::string& host) {
  const Url url = parse_url(text("https://{}:{}", host.find(':') == std::string::npos ? host : "[" + host + "]",
                                 variable("KUBERNETES_SERVICE_PORT").value_or("443")));
  const http::Tls trust = http::Tls::for_clients(text("{}/ca.crt", kAccount));
  return [url, trust](http::Request request, Duration patience, const http::Sink& sink) {
    const std::string file = text("{}/token", kAccount);  // the kubelet renews it
    const std::optional<std::string> token = read_file(file);
    if (!token) fail_errno("read", file);
    request.headers["Authorization"] = text("Bearer {}", trim(*token));
    http::Loop loop;
    http::Origin origin(loop, url, trust);
    http::Trip trip = http::make_trip(loop, origin, request, patience, sink);
    if (!trip.failure.empty()) fail(Code::kUnavailable, "the API server at {}: {}", url.spelling(), trip.failure);
    http::Response response;
    response.status = trip.head.status;
    response.body = std::move(trip.body);
    return response;
  };
}

// Its socket is in a directory that only this account can enter, since whoever reaches it acts as the user.
class KubectlProxy {
 public:
  KubectlProxy() {
    const std::optional<std::string> kubectl = find_on_path("kubectl");
    if (!kubectl) fail(Code::kUnavailable, "kubectl is not on the PATH, and this is not a pod; install it");
    if (mkdtemp(directory_.data()) == nullptr) fail_errno("create", directory_);
    Environment environment = current_environment();
    spawn_detached({{"/bin/sh", "-c", kWarden, directory_}, environment}, lifeline_.read_end,
                   open_file("/dev/null", O_WRONLY));
    // It starts in the root directory.
    std::vector<std::string> configs = split(variable("KUBECONFIG").value_or(""), ":");
    for (std::string& config : configs) config = absolute_path(config);
    if (!configs.empty()) environment["KUBECONFIG"] = join(configs, ":");
    pid_ = spawn({{absolute_path(*kubectl), "proxy", "--unix-socket", socket()}, environment},
                 open_file(log(), O_WRONLY | O_CREAT));
    tell_warden(std::to_string(pid_));
  }
  KubectlProxy(const KubectlProxy&) = delete;
  KubectlProxy& operator=(const KubectlProxy&) = delete;
  ~KubectlProxy() {
    kill(-pid_, SIGKILL);  // its group, since kubectl may be a wrapper
    wait_for(pid_);
    remove_tree(directory_);
    tell_warden("ended");
  }

  void await() const {
    const auto listens = [&] { return static_cast<bool>(connect_socket(socket())); };
    wait_until(30s, [&] { return listens() || !find_process(pid_); });
    if (!listens()) fail(Code::kUnavailable, "`kubectl proxy` does not start: {}", complaint());
  }
  std::string socket() const { return directory_ + "/api.sock"; }
  std::string complaint() const {
    const std::vector<std::string> lines = split(read_file(log()).value_or(""), "\n");
    return lines.empty() ? "it says nothing" : lines.back();
  }

 private:
  // The proxy has a session of its own, so a signal that ends this process would leave it running for good. The warden
  // reads its PID, and ends it if the pipe then closes with no further word.
  static constexpr const char* kWarden = R"(read -r pid && ! read -r word && kill -s KILL -- "-$pid"; rm -rf -- "$0")";

  void tell_warden(const std::string& word) const { dprintf(lifeline_.write_end.get(), "%s\n", word.c_str()); }
  std::string log() const { return directory_ + "/log"; }

  std::string directory_ = "/tmp/tranche-kubectl-XXXXXX";
  Pipe lifeline_;
  pid_t pid_ = 0;
};

ApiServer::Transport through_kubectl() {
  const auto proxy = std::make_shared<KubectlProxy>();
  proxy->await();
  return [proxy](http::Request request, Duration patience, const http::Sink& sink) {
    request.headers["Host"] = "localhost";
    http::Response response = http::exchange(proxy->socket(), request, patience, sink);
    if (response.status >= 500 && response.body.empty())
      fail(Code::kUnavailable, "kubectl cannot reach the cluster: {}", proxy->complaint());
    return response;
  };
}

std::string with_query(const std::string& path, const std::string& query) {
  return text("{}{}{}", path, path.find('?') == std::string::npos ? '?' : '&', query);
}

}  // namespace

ApiServer ApiServer::connect() {
  const std::optional<std::string> host = variable("KUBERNETES_SERVICE_HOST");
  return ApiServer(host && !variable("KUBECONFIG") ? as_service_account(*host) : through_kubectl());
}

Json ApiServer::call(const http::Request& request, Duration patience, const http::Sink& sink) const {
  const http::Response response = transport_(request, patience, sink);
  Json body = Json::parse(response.body, nullptr, false);
  if (response.status < 300 && (sink || body.is_object())) return body;
  const std::string message = string_at(body, {"message"});
  // Too many requests is no conflict.
  fail(response.status == http::kTooManyConnections ? Code::kUnavailable : http::code_of(response.status),
       "the API server answers {} to {} {}: {}", response.status, request.method,
       request.target.substr(0, request.target.find('?')), message.empty() ? quote(response.body) : message);
}

Json ApiServer::get(const std::string& path) const { return call({"GET", path}); }

std::optional<Json> ApiServer::find(const std::string& path) const {
  try {
    return get(path);
  } catch (const Error& error) {
    if (error.code() != Code::kNotFound) throw;
    return std::nullopt;
  }
}

Json ApiServer::list(const std::string& path) const {
  Json items = Json::array();
  for (std::string next;;) {
    Json page = call({"GET", with_query(path, "limit=500&continue=" + http::escape(next))}, 60s);
    for (Json& item : page["items"]) items.push_back(std::move(item));
    next = string_at(page, {"metadata", "continue"});
    if (!next.empty()) continue;
    page["items"] = std::move(items);
    return page;
  }
}

Json ApiServer::create(const std::string& path, const Json& object) const { return call({"POST", path, dump(object)}); }
Json ApiServer::replace(const std::string& path, const Json& object) const { return call({"PUT", path, dump(object)}); }

Json ApiServer::patch(const std::string& path, const char* type, const Json& change) const {
  return call({"PATCH", path, dump(change), {{"Content-Type", type}}});
}

Json ApiServer::apply(const std::string& path, const Json& object) const {
  return patch(with_query(path, "fieldManager=tranche&force=true"), "application/apply-patch+yaml", object);
}

void ApiServer::remove(const std::string& path, const std::string& uid) const {
  try {
    call({"DELETE", path, dump({{"preconditions", {{"uid", uid}}}})});
  } catch (const Error& error) {
    if (error.code() != Code::kNotFound && error.code() != Code::kRefused) throw;
  }
}

void ApiServer::watch(const std::string& path, const std::string& version,
                      const std::function<void(Json)>& on_event) const {
  const std::string query = text("watch=true&allowWatchBookmarks=true&timeoutSeconds={}&resourceVersion={}",
                                 kLongestWatch / 1s, http::escape(version));
  std::string pending;
  const auto take = [&](std::string_view part) {
    pending.append(part);
    for (std::size_t end = 0; (end = pending.find('\n')) != std::string::npos; pending.erase(0, end + 1))
      on_event(Json::parse(std::string_view(pending).substr(0, end), nullptr, false));
  };
  call({"GET", with_query(path, query)}, kLongestWatch + 30s, take);
}

}  // namespace tranche::cluster
