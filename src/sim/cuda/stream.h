// Streams: the order in which a context's work runs.
#pragma once

#include <deque>

#include "sim/cuda/work.h"

namespace tranche::sim {

struct Capture;
struct Node;

struct Stream : Object<Stream, CUstream> {
  bool is_legacy() const { return context->legacy_stream.get() == this; }
  bool is_blocking() const { return (flags & CU_STREAM_NON_BLOCKING) == 0; }
  // What the stream's next operation has to wait for, the legacy stream's implicit order included.
  Ops dependencies() const;

  OpPtr visible_tail() const { return tail == overlooked_tail ? seen_tail : tail; }

  std::shared_ptr<Context> context;
  unsigned flags = 0;
  std::uint64_t id = next_id();
  std::map<int, CUlaunchAttributeValue> attributes;
  OpPtr tail;
  // A primary context's synchronisation overlooks a graph that ends a green context's stream, and sees only what came
  // before. A wait or an event without timing puts nothing into a stream, and so is never seen by itself.
  OpPtr overlooked_tail;
  OpPtr seen_tail;
  std::deque<OpPtr> queued_launches;
  std::shared_ptr<Capture> capture;
  std::vector<Node*> capture_frontier;  // what the next captured node depends on
};

std::shared_ptr<Stream> create_stream(Context& context, unsigned flags, int priority);
void destroy_stream(Stream& stream);
// Resolves the default streams too, by the current context and the variant of the call in progress.
Stream& stream_from(CUstream handle);
// Queues the work, or records it if the stream is capturing.
void submit(Stream& stream, Work work);
// Counts the launch submitted last, and waits while the stream's queue of launches is full.
void wait_for_room(Stream& stream);
// Waits for the work submitted last, and throws its error.
void await_tail(Stream& stream);

}  // namespace tranche::sim
