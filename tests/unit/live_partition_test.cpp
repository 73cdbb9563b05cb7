#include "control/live_partition.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

namespace tranche::control {
namespace {

TEST(LivePartition, BelievesNoMoreContextsThanItsLimitHoldsEvenBeforeASurvey) {
  model::Placement placement{.uuid = "GPU-a"};
  placement.traits.layout = {132, 8, 15, 12};
  placement.memory_limit_bytes = 3 * placement.traits.layout.context_bytes();
  const model::Partition partition{.name = "job", .status = {.gpus = {placement}}};
  const std::string path = text("{}tranche-live-{}", testing::TempDir(), getpid());
  host::PartitionDirectory::create(path, partition);
  LivePartition live(partition, path);
  remove_tree(path);

  live.attendance.attendees = {{.contexts = 2}};
  EXPECT_EQ(live.contexts_on_each_gpu(), 2U);
  live.attendance.attendees = {{.contexts = 48}};
  EXPECT_EQ(live.contexts_on_each_gpu(), 3U);
}

}  // namespace
}  // namespace tranche::control
