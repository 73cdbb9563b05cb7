#include "sim/cuda/capture.h"

#include "sim/cuda/entry.h"
#include "sim/cuda/graph.h"

namespace tranche::sim {
namespace {

auto& open_captures() { return immortal<std::vector<std::shared_ptr<Capture>>>(); }

template <typename Predicate>
void forbid_where(CUresult reason, Predicate applies) {
  for (const auto& capture : open_captures()) {
    for (Stream* stream : capture->streams) {
      if (applies(*capture, *stream)) invalidate(*capture, reason);
    }
  }
}

void begin(CUstream handle, int mode, std::shared_ptr<Graph> graph, std::vector<Node*> frontier = {}) {
  Stream& stream = stream_from(handle);
  require(mode >= 0 && mode <= CU_STREAM_CAPTURE_MODE_RELAXED);
  require(!stream.is_legacy(), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  require(!stream.capture, CUDA_ERROR_ILLEGAL_STATE);
  stream.capture = open_captures().emplace_back(std::make_shared<Capture>());
  stream.capture->graph = std::move(graph);
  stream.capture->streams = {&stream};
  stream.capture->mode = mode;
  stream.capture_frontier = std::move(frontier);
}

void close(const std::shared_ptr<Capture>& capture) {
  for (Stream* stream : std::exchange(capture->streams, {})) {
    stream->capture.reset();
    stream->capture_frontier.clear();
  }
  capture->open = false;
  capture->graph.reset();
  std::erase(open_captures(), capture);
}

// Whether the first stream has waited for all that the others did.
bool is_joined(const Capture& capture) {
  std::set<Node*> reached;
  for (std::vector<Node*> pending = capture.streams[0]->capture_frontier; !pending.empty();) {
    Node* node = pending.back();
    pending.pop_back();
    if (reached.insert(node).second)
      pending.insert(pending.end(), node->dependencies.begin(), node->dependencies.end());
  }
  return std::all_of(capture.streams.begin(), capture.streams.end(), [&](const Stream* stream) {
    return std::all_of(stream->capture_frontier.begin(), stream->capture_frontier.end(),
                       [&](Node* node) { return reached.contains(node); });
  });
}

int status_of(const Stream& stream) {
  if (stream.is_legacy()) {
    for (const auto& other : stream.context->streams) {
      require(!other->capture || !other->is_blocking(), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    }
  }
  if (!stream.capture) return CU_STREAM_CAPTURE_STATUS_NONE;
  if (stream.capture->invalidated) return CU_STREAM_CAPTURE_STATUS_INVALIDATED;
  return CU_STREAM_CAPTURE_STATUS_ACTIVE;
}

void describe(CUstream handle, int* status, cuuint64_t* id, CUgraph* graph, const CUgraphNode** frontier,
              size_t* count) {
  const Stream& stream = stream_from(handle);
  if ((at(status) = status_of(stream)) != CU_STREAM_CAPTURE_STATUS_ACTIVE) return;
  set_if_wanted(id, stream.capture->id);
  set_if_wanted(graph, stream.capture->graph->handle());
  // A node's handle is its address.
  set_if_wanted(frontier, reinterpret_cast<const CUgraphNode*>(stream.capture_frontier.data()));
  set_if_wanted(count, stream.capture_frontier.size());
}

}  // namespace

void invalidate(Capture& capture, CUresult reason) {
  capture.invalidated = true;
  throw Failure{reason};
}

void capture_work(Stream& stream, Work work) {
  require(!stream.capture->invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  stream.capture_frontier = {&stream.capture->graph->add(std::move(work), stream.capture_frontier)};
}

void join_capture(Stream& stream, Capture& capture, const std::vector<Node*>& frontier) {
  require(capture.open);
  require(!capture.invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  if (stream.is_legacy()) invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  if (!stream.capture) {
    stream.capture = capture.shared_from_this();
    capture.streams.push_back(&stream);
  }
  if (stream.capture.get() != &capture) invalidate(*stream.capture, CUDA_ERROR_STREAM_CAPTURE_MERGE);
  for (Node* node : frontier) {
    std::erase(stream.capture_frontier, node);
    stream.capture_frontier.push_back(node);
  }
}

void leave_capture(Stream& stream) {
  const std::shared_ptr<Capture> capture = std::move(stream.capture);
  if (!capture) return;
  if (capture->streams[0] == &stream) close(capture);
  std::erase(capture->streams, &stream);
}

void forbid_capture_of(const Stream& stream) {
  if (stream.capture) invalidate(*stream.capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

void forbid_captures_in(Context& context) {
  forbid_where(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, [&](const Capture&, const Stream& stream) {
    return stream.context.get() == &context || stream.context->parent.get() == &context;
  });
}

void forbid_implicit_capture(const Context& context) {
  forbid_where(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, [&](const Capture&, const Stream& stream) {
    return stream.context.get() == &context && stream.is_blocking();
  });
}

void forbid_during_capture() {
  const int mode = this_thread().capture_mode;
  forbid_where(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, [&](const Capture& capture, const Stream&) {
    if (mode == CU_STREAM_CAPTURE_MODE_RELAXED || capture.mode == CU_STREAM_CAPTURE_MODE_RELAXED) return false;
    return capture.thread == thread_id() || (mode == CU_STREAM_CAPTURE_MODE_GLOBAL && capture.mode == mode);
  });
}

SIM_CALL_PT(cuStreamBeginCapture, ptsz, 10000, CUstream stream) {
  begin(stream, CU_STREAM_CAPTURE_MODE_GLOBAL, std::make_shared<Graph>());
}
SIM_CALL_PT(cuStreamBeginCapture_v2, ptsz, 10010, CUstream stream, int mode) {
  begin(stream, mode, std::make_shared<Graph>());
}

SIM_CALL_PT(cuStreamBeginCaptureToGraph, ptsz, 12030, CUstream stream, CUgraph handle, const CUgraphNode* after,
            const void*, size_t count, int mode) {
  Graph& graph = Graph::from(handle);
  begin(stream, mode, graph.shared_from_this(), graph.own_nodes(after, count));
}

SIM_CALL_PT(cuStreamEndCapture, ptsz, 10000, CUstream handle, CUgraph* result) {
  Stream& stream = stream_from(handle);
  set_if_wanted(result, nullptr);
  const std::shared_ptr<Capture> capture = stream.capture;
  require(capture != nullptr, CUDA_ERROR_ILLEGAL_STATE);
  if (capture->streams[0] != &stream) invalidate(*capture, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
  const bool right_thread = capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED || capture->thread == thread_id();
  const bool joined = is_joined(*capture);
  const std::shared_ptr<Graph> graph = capture->graph;
  close(capture);
  require(right_thread, CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
  require(!capture->invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  require(joined, CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
  if (result != nullptr) *result = graph->give_to_program();
}

SIM_CALL_PT(cuStreamIsCapturing, ptsz, 10000, CUstream stream, int* status) {
  at(status) = status_of(stream_from(stream));
}

SIM_CALL_PT(cuStreamGetCaptureInfo, ptsz, 10010, CUstream stream, int* status, cuuint64_t* id) {
  describe(stream, status, id, nullptr, nullptr, nullptr);
}

SIM_CALL_PT(cuStreamGetCaptureInfo_v2, ptsz, 11030, CUstream stream, int* status, cuuint64_t* id, CUgraph* graph,
            const CUgraphNode** frontier, size_t* count) {
  describe(stream, status, id, graph, frontier, count);
}

SIM_CALL_PT(cuStreamGetCaptureInfo_v3, ptsz, 12030, CUstream stream, int* status, cuuint64_t* id, CUgraph* graph,
            const CUgraphNode** frontier, const void** edges, size_t* count) {
  describe(stream, status, id, graph, frontier, count);
  // Every edge is an ordinary one, which eight zero bytes describe.
  auto& ordinary_edges = immortal<std::array<std::uint64_t, 1024>>();
  require(edges == nullptr || stream_from(stream).capture_frontier.size() <= ordinary_edges.size(),
          CUDA_ERROR_NOT_SUPPORTED);
  set_if_wanted(edges, ordinary_edges.data());
}

SIM_CALL(cuThreadExchangeStreamCaptureMode, 10010, int* mode) {
  require(at(mode) >= 0 && *mode <= CU_STREAM_CAPTURE_MODE_RELAXED);
  std::swap(*mode, this_thread().capture_mode);
}

}  // namespace tranche::sim
