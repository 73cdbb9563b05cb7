// Events.
#pragma once

#include "sim/cuda/context.h"

namespace tranche::sim {

struct Capture;
struct Node;

struct Event : Object<Event, CUevent> {
  OpPtr record(const Ops& after);

  std::shared_ptr<Context> context;  // a root, so an event works on the streams of its green contexts
  unsigned flags = 0;
  OpPtr last_record;
  // In place of last_record, if that was made in a capture.
  std::shared_ptr<Capture> capture;
  std::vector<Node*> capture_frontier;
};

void record_context(Context& context, CUevent event);
void make_context_wait(Context& context, CUevent event);

}  // namespace tranche::sim
