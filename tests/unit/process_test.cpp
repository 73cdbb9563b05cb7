#include "base/process.h"

#include <fcntl.h>

#include <climits>

#include "base/account.h"
#include "support.h"

namespace tranche {
namespace {

TEST(OutOfDescriptors, NoProcessIsTakenForDead) {
  const ProcessId self = this_process();
  EXPECT_TRUE(without_descriptors([&] { return alive(self); }));
  EXPECT_FALSE(without_descriptors([] { return alive({INT_MAX, 1}); }));
  EXPECT_FALSE(without_descriptors([] { return alive({}); }));
  EXPECT_FALSE(alive({self.pid, self.start_ticks + 1}));
}

TEST(OutOfDescriptors, NoAccountIsTakenForUnknown) {
  EXPECT_EQ(find_account("root").uid, 0);
  const auto name_of_root = []() -> std::string {
    try {
      return account_of(0).name;  // some name services know it without a file
    } catch (const Error& error) {
      return error.what();
    }
  };
  EXPECT_THAT(without_descriptors(name_of_root), testing::AnyOf("root", HasSubstr("cannot look up")));
}

TEST(OutOfDescriptors, NoLockIsTakenForFree) {
  const Scratch scratch;
  const std::string held = scratch / "held", missing = scratch / "missing";
  const Fd lock = open_file(held, O_RDWR | O_CREAT);
  EXPECT_FALSE(has_locks(held));
  ASSERT_TRUE(try_lock(lock));
  EXPECT_TRUE(without_descriptors([&] { return has_locks(held); }));
  EXPECT_FALSE(without_descriptors([&] { return has_locks(missing); }));
}

}  // namespace
}  // namespace tranche
