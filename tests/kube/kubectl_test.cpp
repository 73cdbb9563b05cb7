// The proxy through which a client outside the cluster reaches it, here with a script in the place of kubectl.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "base/clock.h"
#include "base/error.h"
#include "base/socket.h"
#include "base/spawn.h"
#include "cluster/api_server.h"

namespace tranche::cluster {
namespace {

// Like many a wrapper, it stays as the parent. Both hold the pipe open for as long as they live.
constexpr const char* kKubectl = R"(#!/bin/sh
exec 3>"${0%/*}/alive"
printf %s "${3%/*}" >"${0%/*}/directory"
ln -s "${0%/*}/api.sock" "$3"
sleep 120
exit
)";

class Kubectl : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(mkdtemp(root_.data()), nullptr);
    replace_file(root_ + "/kubectl", kKubectl);
    set_mode(root_ + "/kubectl", 0755);
    listener_ = bind_socket(root_ + "/api.sock", SOCK_STREAM);
    ASSERT_EQ(listen(listener_.get(), 8), 0);
    ASSERT_EQ(mkfifo((root_ + "/alive").c_str(), 0600), 0);
    alive_ = Fd(open((root_ + "/alive").c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  }
  void TearDown() override { remove_tree(root_); }

  ApiServer connect() const {
    setenv("PATH", text("{}:{}", root_, variable("PATH").value_or("/usr/bin:/bin")).c_str(), 1);
    setenv("KUBECONFIG", (root_ + "/config").c_str(), 1);
    return ApiServer::connect();
  }
  bool leaves_nothing() const {
    const std::string directory = read_file(root_ + "/directory").value();
    char byte = 0;
    return wait_until(60s, [&] { return read(alive_.get(), &byte, 1) == 0 && !exists(directory); });
  }

  std::string root_ = "/tmp/tranche-wrapper-XXXXXX";
  Fd listener_;
  Fd alive_;
};

TEST_F(Kubectl, EndsWithItsClient) {
  const auto use = [&] {
    connect();
    _exit(0);
  };
  EXPECT_EXIT(use(), testing::ExitedWithCode(0), "");
  EXPECT_TRUE(leaves_nothing());
}

TEST_F(Kubectl, EndsWithAClientThatIsKilled) {
  const auto die = [&] {
    const ApiServer api = connect();
    raise(SIGKILL);
  };
  EXPECT_EXIT(die(), testing::KilledBySignal(SIGKILL), "");
  EXPECT_TRUE(leaves_nothing());
}

}  // namespace
}  // namespace tranche::cluster
