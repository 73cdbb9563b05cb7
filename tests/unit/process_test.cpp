#include "base/process.h"

#include <fcntl.h>
#include <sys/resource.h>

#include <climits>

#include "support.h"

namespace tranche {
namespace {

// What `ask` answers while this process can open nothing.
template <typename Question>
bool without_descriptors(Question ask) {
  rlimit usual{};
  getrlimit(RLIMIT_NOFILE, &usual);
  const rlimit none{0, usual.rlim_max};
  setrlimit(RLIMIT_NOFILE, &none);
  const bool answer = ask();
  setrlimit(RLIMIT_NOFILE, &usual);
  return answer;
}

TEST(OutOfDescriptors, NoProcessIsTakenForDead) {
  const ProcessId self = this_process();
  EXPECT_TRUE(without_descriptors([&] { return alive(self); }));
  EXPECT_FALSE(without_descriptors([] { return alive({INT_MAX, 1}); }));
  EXPECT_FALSE(without_descriptors([] { return alive({}); }));
  EXPECT_FALSE(alive({self.pid, self.start_ticks + 1}));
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
