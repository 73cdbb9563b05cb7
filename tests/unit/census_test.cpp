#include "host/census.h"

#include <unistd.h>

#include <algorithm>
#include <deque>
#include <thread>

#include "support.h"

namespace tranche::host {
namespace {

TEST(Census, KeepsNoLineageThatItTracedWhileDescriptorsRanOut) {
  const Scratch scratch;
  const std::vector<model::GpuSample> samples{{.processes = {{.pid = getppid()}}}};
  const auto ancestry = [&](Census& census) { return census.take(samples).at(0).sightings.at(0).lineage->ancestry; };
  Census undisturbed(scratch / "state");
  const std::vector<ProcessId> whole = ancestry(undisturbed);

  // A trace takes one descriptor at a time, so only another thread can make them run out half way.
  std::deque<Census> censuses;
  {
    const std::jthread glutton([](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        without_descriptors([] { return usleep(1); });
        usleep(1);
      }
    });
    for (int i = 0; i < 1000; ++i) censuses.emplace_back(scratch / "state").take(samples);
  }
  EXPECT_EQ(std::ranges::count_if(censuses, [&](Census& census) { return ancestry(census) != whole; }), 0);
}

}  // namespace
}  // namespace tranche::host
