// What the plugin finds on a node.
#include <sys/socket.h>
#include <sys/sysmacros.h>

#include <filesystem>

#include "base/file.h"
#include "base/socket.h"
#include "cards.h"
#include "kube/node/released_claims.h"
#include "kube/node/staging.h"
#include "kube/node/surroundings.h"
#include "kube/plan/mps_pod.h"

namespace tranche::kube::test {
namespace {

namespace fs = std::filesystem;
using model::Verdict;
using testing::HasSubstr;

TEST(MpsPod, OnlyAPluginThatIsNewerReplacesIt) {
  const auto pod = [](const char* space, const char* day, const char* key, const char* value) {
    return std::make_shared<const Json>(Json{{"metadata",
                                              {{"namespace", space},
                                               {"creationTimestamp", text("2027-01-{}T00:00:00Z", day)},
                                               {"labels", {{key, value}}}}}});
  };
  const auto is_outdated = [&](const char* space, const char* day, const char* revision) {
    const cluster::Objects pods{{"1", pod("tranche", "02", "app.kubernetes.io/component", "node")},
                                {"2", pod(space, day, "tranche/mps-revision", revision)}};
    return outdated_mps_pod(pods, "tranche", "ours") != nullptr;
  };
  EXPECT_TRUE(is_outdated("tranche", "01", "other"));
  EXPECT_FALSE(is_outdated("tranche", "03", "other"));
  EXPECT_FALSE(is_outdated("tranche", "01", "ours"));
  EXPECT_FALSE(is_outdated("team", "01", "other"));
}

TEST(Cdi, ARuntimeThatWouldIgnoreItFails) {
  const auto verdict = [](const char* runtime, const char* config) {
    return check_cdi(runtime, Json::parse(config), "/var/run/cdi").verdict;
  };
  EXPECT_EQ(verdict("containerd://1.6.20~ds1", "{}"), Verdict::kFailed);
  EXPECT_EQ(verdict("containerd://1.7.24", R"({"enableCDI": false})"), Verdict::kFailed);
  EXPECT_EQ(verdict("containerd://2.1.4", R"({"cdiSpecDirs": ["/etc/cdi"]})"), Verdict::kFailed);
  EXPECT_EQ(verdict("containerd://2.1.4-k3s1", R"({"cdiSpecDirs": ["/etc/cdi", "/run/cdi/"]})"), Verdict::kOk);
  EXPECT_EQ(verdict("containerd://1.7.24", "null"), Verdict::kWarning);
  EXPECT_EQ(verdict("containerd://Unknown", R"({"enableCDI": false})"), Verdict::kFailed);
  EXPECT_EQ(verdict("cri-o://1.31.0", "null"), Verdict::kOk);
  EXPECT_EQ(verdict("docker://28.2.2", "null"), Verdict::kWarning);
}

TEST(Rivals, OnlyAnnotationsCanGoBesideNvidiasDevicePlugin) {
  std::vector<Offer> offers = catalogue("sharing: {way: annotations}").offers;
  EXPECT_EQ(yield_to({{"nvidia-gpu.sock"}}, offers).verdict, Verdict::kFailed);
  offers = catalogue("{sharing: {way: annotations}, countCards: false}").offers;
  EXPECT_EQ(yield_to({{"nvidia-gpu.sock"}}, offers).verdict, Verdict::kOk);
  EXPECT_EQ(offers.at(0).resource, "");
  EXPECT_THAT(yield_to({{}, "gpu.nvidia.com-reg.sock"}, offers).detail, HasSubstr("DRA driver"));
  EXPECT_TRUE(offers.empty());
}

TEST(DeviceFiles, FollowFromTheKernelsLists) {
  const char* const drivers = "Character devices:\n195 nvidia\n195 nvidiactl\n509 nvidia-uvm\n234 nvidia-caps\n";
  const std::map<std::string, dev_t> wanted{{"nvidiactl", makedev(195, 255)},
                                            {"nvidia-uvm", makedev(509, 0)},
                                            {"nvidia-uvm-tools", makedev(509, 1)},
                                            {"nvidia-caps/nvidia-cap1", makedev(234, 1)},
                                            {"nvidia-caps/nvidia-cap12", makedev(234, 12)}};
  EXPECT_EQ(device_files_of(drivers, "config 1\ngpu0/gi1/access 12\n"), wanted);
  EXPECT_TRUE(device_files_of("  1 mem\n", "config 1\n").empty());
}

class Host : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(root_.data()), nullptr); }
  void TearDown() override { remove_tree(root_); }

  void install(const std::string& directory, const std::string& version, const std::string& link_prefix = "") {
    const fs::path place = root_ + directory;
    fs::remove_all(place);
    fs::create_directories(place);
    for (const std::string& name : {"libcuda.so." + version, std::string("libc.so.6")})
      fs::copy_file(SOME_LIBRARY, place / name);
    fs::create_symlink(link_prefix + "libcuda.so." + version, place / "libcuda.so.1");
  }
  std::string found(const std::optional<std::string>& named = std::nullopt) const {
    const std::optional<DriverPlace> driver = find_driver(root_, named);
    return driver ? driver->libraries.substr(root_.size()) : "none";
  }

  std::string root_ = "/tmp/tranche-host-XXXXXX";
};

TEST_F(Host, EachResourceOfNvidiasDevicePluginIsARival) {
  std::vector<Fd> sockets;
  for (const char* name : {"nvidia-gpu.sock", "nvidia-mig-1g.5gb.sock"})
    ASSERT_EQ(listen(sockets.emplace_back(bind_socket(text("{}/{}", root_, name), SOCK_STREAM)).get(), 8), 0);
  bind_socket(root_ + "/nvidia-mig-3g.20gb.sock", SOCK_STREAM);  // left behind
  const Rivals rivals = find_rivals(root_, root_);
  EXPECT_TRUE(rivals.has("nvidia.com/gpu"));
  EXPECT_TRUE(rivals.has("nvidia.com/mig-1g.5gb"));
  EXPECT_FALSE(rivals.has("nvidia.com/mig-3g.20gb"));
}

TEST_F(Host, TheOperatorsDriverComesBeforeGkesAndTheHosts) {
  EXPECT_EQ(found(), "none");
  install("/usr/lib64", "580.1", "/usr/lib64/");
  EXPECT_EQ(found(), "/usr/lib64");
  install("/home/kubernetes/bin/nvidia/lib64", "580.2");
  EXPECT_EQ(found(), "/home/kubernetes/bin/nvidia/lib64");
  install("/run/nvidia/driver/usr/lib/x86_64-linux-gnu", "580.3");
  EXPECT_EQ(found(), "/run/nvidia/driver/usr/lib/x86_64-linux-gnu");
  EXPECT_EQ(found("/"), "//usr/lib64");
  EXPECT_EQ(found("/opt"), "none");
}

TEST_F(Host, OnlyTheDriverIsStagedAndAnUpgradeReplacesIt) {
  const std::string shelf = root_ + "/state/driver";
  install("/usr/lib64", "580.1", "/usr/lib64/");
  make_directory(root_ + "/usr/bin");
  replace_file(root_ + "/usr/bin/nvidia-smi", "#!/bin/sh\n");
  const std::string first = stage_driver(find_driver(root_, {}).value(), shelf);
  EXPECT_THAT(list_directory(first), testing::UnorderedElementsAre("libcuda.so.1", "libcuda.so.580.1", "nvidia-smi"));
  EXPECT_EQ(stage_driver(find_driver(root_, {}).value(), shelf), first);
  install("/usr/lib64", "590.1");
  EXPECT_TRUE(exists(stage_driver(find_driver(root_, {}).value(), shelf) + "/libcuda.so.590.1"));
  EXPECT_FALSE(exists(first));
}

std::vector<std::string> names_in(ReleasedClaims claims) {
  std::vector<std::string> names;
  claims.forget_if([&](const ReleasedClaims::Release& one) {
    names.push_back(text("{} {} {}", one.space, one.claim, one.partition_uid));
    return false;
  });
  return names;
}

TEST_F(Host, TheNextPluginKnowsTheClaimsThatAreNotYetRestored) {
  const std::string path = root_ + "/releases";
  ReleasedClaims claims(path);
  claims.add({"a", "restored", "1"});
  claims.add({"b", "gpu.large", "2"});
  claims.add({"b", "gpu.large", "3"});
  claims.forget_if([](const ReleasedClaims::Release& one) { return one.claim == "restored"; });
  EXPECT_THAT(names_in(claims), testing::ElementsAre("b gpu.large 3"));
  EXPECT_THAT(names_in(ReleasedClaims(path)), testing::ElementsAre("b gpu.large "));
  claims.forget_if([](const ReleasedClaims::Release&) { return true; });
  EXPECT_FALSE(exists(path));
}

TEST_F(Host, ReleasedClaimsOutlastADamagedFileAndOneThatCannotBeWritten) {
  replace_file(root_ + "/releases", "junk\n/\na/b/c\n\nteam/kept\nteam/");
  EXPECT_THAT(names_in(ReleasedClaims(root_ + "/releases")), testing::ElementsAre("team kept "));
  ReleasedClaims claims(root_ + "/missing/releases");
  claims.add({"team", "kept", "1"});
  EXPECT_THAT(names_in(claims), testing::ElementsAre("team kept 1"));
}

}  // namespace
}  // namespace tranche::kube::test
