#include "guest/swap/cores.h"

#include <gtest/gtest.h>
#include <sched.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <string>

namespace tranche::guest::swap {
namespace {

class Cores : public testing::Test {
 protected:
  void SetUp() override {
    cpu_set_t allowed;
    ASSERT_EQ(sched_getaffinity(0, sizeof allowed, &allowed), 0);
    allowed_ = CPU_COUNT(&allowed);
    if (allowed_ < 2) GTEST_SKIP() << "a quota shows only with two cores or more";
  }
  void TearDown() override { std::filesystem::remove_all(root_); }

  void put(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories((root_ / name).parent_path());
    std::ofstream(root_ / name) << text;
  }
  unsigned cores() const { return usable_cores(root_.c_str()); }

  const std::filesystem::path root_ = testing::TempDir() + "tranche-cores-" + std::to_string(getpid());
  unsigned allowed_ = 0;
};

TEST_F(Cores, AnAncestorsQuotaBinds) {
  EXPECT_EQ(cores(), allowed_);
  put("proc/self/cgroup", "0::/pod/box\n");
  put("sys/fs/cgroup/pod/box/cpu.max", "max 100000\n");
  EXPECT_EQ(cores(), allowed_);
  put("sys/fs/cgroup/pod/cpu.max", "150000 100000\n");
  EXPECT_EQ(cores(), 1U);
}

TEST_F(Cores, AContainerOfVersionOneSeesItsGroupAtTheTop) {
  put("proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/box\n");
  put("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(cores(), allowed_);
  put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "20000\n");
  EXPECT_EQ(cores(), 1U);
}

TEST_F(Cores, TheControllerIsFoundWhateverItIsMountedWith) {
  put("sys/fs/cgroup/cpu/job/cpu.cfs_period_us", "100000\n");
  put("sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "100000\n");
  for (const std::string controllers : {"cpu", "cpu,cpuacct", "cpuacct,cpu"}) {
    put("proc/self/cgroup", "5:cpuset:/other\n4:" + controllers + ":/job\n");
    EXPECT_EQ(cores(), 1U) << controllers;
  }
  put("proc/self/cgroup", "5:cpuset:/job\n4:cpu:/other\n");
  EXPECT_EQ(cores(), allowed_);
}

}  // namespace
}  // namespace tranche::guest::swap
