#include "host/partition_directory.h"

#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "base/spawn.h"
#include "host/stopper.h"
#include "support.h"
#include "wire/grant.h"
#include "wire/ledger.h"

namespace tranche::host {
namespace {

class PartitionDirectoryTest : public testing::Test {
 protected:
  static std::string created(const std::string& path) {
    model::Partition partition = partition_of(kGiB);
    partition.status.gpus = {{.uuid = "GPU-a", .memory_limit_bytes = kGiB, .traits = {kH100}}};
    PartitionDirectory::create(path, partition);
    return path;
  }

  std::uint32_t gate() const {
    std::uint32_t bits = 0;
    std::memcpy(&bits, read_file(path_ + "/grant")->data() + offsetof(wire::Grant, gate), sizeof bits);
    return bits;
  }

  Scratch scratch_;
  std::string path_ = created(scratch_ / "partition");
  PartitionDirectory directory_{path_, 1};
};

TEST_F(PartitionDirectoryTest, GrantIsReadOnlyAndKeepsItsFenceForTheNextDaemon) {
  directory_.compute().grant({.gpus = {{.fence = 0b110, .baseline = 0b110}}}, Clock::now());
  const PartitionDirectory::Hold abandoned(directory_, 1h);
  EXPECT_EQ(gate(), wire::kGateFenced | wire::kGateHeld);

  EXPECT_EQ(PartitionDirectory(path_, 1).compute().fence(0), 0b110);
  EXPECT_EQ(gate(), wire::kGateFenced);
  struct stat status {};
  ASSERT_EQ(stat((path_ + "/grant").c_str(), &status), 0);
  EXPECT_EQ(status.st_mode & 0777, 0444);
}

TEST_F(PartitionDirectoryTest, AStopThatCouldNotLookForProcessesLooksAgain) {
  const pid_t child = spawn({{"/bin/sleep", "60"}, {}}, open_file("/dev/null", O_WRONLY));
  const auto look = [&] {
    const std::optional<Process> found = find_process(child);
    return found ? std::vector{found->id} : std::vector<ProcessId>{};
  };
  unsigned looks = 0;
  const Stopper stopper(std::make_shared<PartitionDirectory>(path_, 1), nullptr);
  stopper.stop([&] { return ++looks == 1 ? without_descriptors(look) : look(); }, 1min);
  EXPECT_THAT(look(), IsEmpty());
  kill(child, SIGKILL);
  wait_for(child);
}

TEST_F(PartitionDirectoryTest, GateOpensWithTheLastHold) {
  {
    const PartitionDirectory::Hold outer(directory_, 1h);
    { const PartitionDirectory::Hold inner(directory_, 1h); }
    EXPECT_EQ(gate(), wire::kGateHeld);
  }
  EXPECT_EQ(gate(), 0);
}

TEST_F(PartitionDirectoryTest, TruncatedPagesAreDamageAndNotACrash) {
  EXPECT_FALSE(directory_.take_attendance().damaged);
  ASSERT_EQ(truncate((path_ + "/ledger").c_str(), 0), 0);
  EXPECT_TRUE(directory_.take_attendance().damaged);
  ASSERT_EQ(chmod((path_ + "/grant").c_str(), 0600), 0);
  ASSERT_EQ(truncate((path_ + "/grant").c_str(), 0), 0);
  EXPECT_EQ(directory_.compute().fence(0), 0);
}

TEST_F(PartitionDirectoryTest, GarbageInSlotsThatNobodyHoldsIsCleared) {
  const std::string garbage(sizeof(wire::Ledger) - offsetof(wire::Ledger, slots_reached), '\xff');
  ASSERT_GT(pwrite(open_file(path_ + "/ledger", O_WRONLY).get(), garbage.data(), garbage.size(),
                   offsetof(wire::Ledger, slots_reached)),
            0);
  const Attendance attendance = directory_.take_attendance();
  EXPECT_THAT(attendance.attendees, IsEmpty());
  EXPECT_THAT(attendance.used_bytes, ElementsAre(0));
}

TEST_F(PartitionDirectoryTest, SoAreFiguresInASlotThatIsNotMarkedAsTaken) {
  const SharedPage page(open_file(path_ + "/ledger", O_RDWR), sizeof(wire::Ledger));
  page.with<wire::Ledger>([](wire::Ledger& ledger) {
    ledger.slots_reached = 2;
    ledger.slots[0].charged_bytes[0] = kGiB;
    ledger.slots[1].ask = {.number = 1};
  });
  EXPECT_THAT(directory_.take_attendance().used_bytes, ElementsAre(0));
  EXPECT_FALSE(directory_.memory().smallest_ask());
}

}  // namespace
}  // namespace tranche::host
