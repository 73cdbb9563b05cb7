// From claims, replicas and annotations to partitions.
#include "cards.h"
#include "kube/plan/claims.h"
#include "kube/plan/fractions.h"
#include "kube/plan/replicas.h"

namespace tranche::kube::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Json pod_with(const Json& annotations = {}) {
  return {{"metadata", {{"name", "pod"}, {"namespace", "team"}, {"uid", "1"}, {"annotations", annotations}}}};
}

class Claims : public testing::Test {
 protected:
  void give(const char* request, const char* device, const char* memory) {
    devices_["results"].push_back({{"driver", cluster::kDriverName},
                                   {"request", request},
                                   {"device", device},
                                   {"consumedCapacity", {{"memory", memory}}}});
  }
  void configure(const char* source, const std::string& parameters, const Json& requests = {}) {
    devices_["config"].push_back(
        {{"source", source},
         {"requests", requests},
         {"opaque", {{"driver", cluster::kDriverName}, {"parameters", Json::parse(parameters)}}}});
  }
  void configure_mps(const std::string& mps) {
    configure("FromClaim", R"({"apiVersion": "resource.nvidia.com/v1beta1", "kind": "GpuConfig",
                               "sharing": {"strategy": "MPS", "mpsConfig": )" +
                               mps + "}}");
  }
  Json claim() const {
    return {{"metadata", {{"name", "claim"}, {"uid", "7"}}}, {"status", {{"allocation", {{"devices", devices_}}}}}};
  }
  // Each container is a list of the requests that it names.
  std::vector<Lodging> lodged(const std::vector<std::vector<std::string>>& containers = {{""}}) {
    Json pod = pod_with();
    pod["spec"]["resourceClaims"].push_back({{"name", "gpus"}, {"resourceClaimName", "claim"}});
    for (const auto& requests : containers) {
      Json container{{"name", text("c{}", pod["spec"]["containers"].size())}};
      for (const std::string& request : requests)
        container["resources"]["claims"].push_back({{"name", "gpus"}, {"request", request}});
      pod["spec"]["containers"].push_back(container);
    }
    return lodge_claim(claim(), {pod}, catalogue("sharing: {way: dra}", {card(0), card(1)}).offers, warnings_);
  }

  Json devices_;
  std::vector<std::string> warnings_;
};

TEST_F(Claims, RequestsThatOneContainerHasTogetherAreOnePartition) {
  give("a", "gpu-0", "2Gi");
  give("b/first", "gpu-1", "3Gi");
  give("c", "gpu-0", "1Gi");
  EXPECT_EQ(lodged({{"a"}, {"b"}, {"c"}}).size(), 3);
  const std::vector<Lodging> two = lodged({{"a", "c"}, {"b"}});
  ASSERT_EQ(two.size(), 2);
  EXPECT_EQ(std::pair(two[0].partition.spec.gpu_count, two[0].allotment.limit_bytes), std::pair(1U, 3 * kGiB));
  EXPECT_EQ(two[1].partition.spec.visible_gpus, "GPU-1");
  EXPECT_EQ(lodged().at(0).partition.spec.gpu_count, 2);
  EXPECT_THAT(warnings_, ElementsAre());
  EXPECT_EQ(lodged({{"a", "b"}}).back().allotment.limit_bytes, 2 * kGiB);
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("gets the least: 2 GiB")));
}

TEST_F(Claims, APartitionOutlastsAnAllocationOnlyOnTheSameDevices) {
  give("a", "gpu-0", "2Gi");
  give("b", "gpu-1", "2Gi");
  const std::vector<std::string> both = lodged().at(0).allotment.devices;
  const std::vector<std::string> first = lodged({{"a"}, {"b"}}).at(0).allotment.devices;
  for (Json& result : devices_["results"]) result["shareID"] = "again";
  EXPECT_NE(lodged().at(0).allotment.devices, both);
  EXPECT_EQ(present_keys(claim(), both), lodged().at(0).allotment.devices);
  devices_["results"][1]["device"] = "gpu-0";
  EXPECT_EQ(present_keys(claim(), both), std::nullopt);
  EXPECT_EQ(present_keys(claim(), first), lodged({{"a"}, {"b"}}).at(0).allotment.devices);
  EXPECT_EQ(present_keys(Json(), first), std::nullopt);
}

TEST_F(Claims, AClaimCannotBeMoreTrustedThanItsClass) {
  give("a", "gpu-0", "39792Mi");
  const std::string start = R"({"apiVersion": "tranche/v1", "kind": "PartitionConfig", )";
  configure("FromClaim", start + R"("trust": "trusted", "priority": "batch"})");
  configure("FromClass", start + R"("trust": "untrusted", "priority": "latency"})");
  configure("FromClaim", start + R"("priority": "standard"})", Json::array({"another"}));
  const model::PartitionSpec spec = lodged().at(0).partition.spec;
  EXPECT_EQ(std::pair(spec.trust, spec.priority), std::pair(model::Trust::kUntrusted, model::Priority::kBatch));
}

TEST_F(Claims, MpsSettingsThatCannotBeKeptAsTheyAreAreReported) {
  give("a", "gpu-0", "8Gi");
  configure_mps(R"({"defaultActiveThreadPercentage": 30, "defaultPinnedDeviceMemoryLimit": "1Gi",
                    "defaultPerDevicePinnedMemoryLimit": {"GPU-0": "10G"}})");
  const model::PartitionSpec spec = lodged().at(0).manifest().spec;
  EXPECT_EQ(spec.pod->process_memory_bytes, 9536 * kMiB);
  EXPECT_EQ(spec.compute_limit, Share::percent(30));
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("binds first"), HasSubstr("together, to 30%")));
}

TEST_F(Claims, AnMpsServerForOneUserIsReportedAsNotApplied) {
  give("a", "gpu-0", "8Gi");
  configure_mps(R"({"multiUser": true})");
  lodged();
  EXPECT_THAT(warnings_, ElementsAre());
  configure_mps(R"({"multiUser": false})");
  lodged();
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("multiUser: false is not applied")));
}

TEST_F(Claims, BadMpsSettingsAreRefused) {
  give("a", "gpu-0", "8Gi");
  for (const auto& [mps, words] : std::map<std::string, std::string>{
           {R"({"defaultActiveThreadPercentage": 0})", "defaultActiveThreadPercentage"},
           {R"({"multiUser": 3})", "multiUser"},
           {R"({"defaultPinnedDeviceMemoryLimit": "512m"})", "write 512Mi"},
           {R"({"defaultPerDevicePinnedMemoryLimit": {"1": "1Gi"}})", "no device \"1\""}}) {
    devices_.erase("config");
    configure_mps(mps);
    EXPECT_THAT(refusal_of([&] { lodged(); }), HasSubstr(words));
  }
}

TEST(Replicas, AreSpreadOverCardsAndNamedInAnyOrder) {
  const ReplicaIds available{"a::0", "b::0", "b::1", "b::2"};
  EXPECT_THAT(prefer_replicas(available, {}, 1, {}), ElementsAre("b::2"));
  EXPECT_THAT(prefer_replicas(available, {"b::0"}, 3, {}), ElementsAre("b::0", "a::0", "b::2"));
  EXPECT_EQ(partition_of_replicas({"a::0", "b::0"}), partition_of_replicas({"b::0", "a::0"}));
}

TEST(Replicas, ArePreferredWhereOneContainerCanUseThemTogether) {
  const auto offers = catalogue("{sharing: {clients: 2}, overrides: [{gpus: 0, mig: 3g.20gb, clients: 4}]}",
                                {handed_over(card(0)), card(1)})
                          .offers;
  ReplicaIds available;
  for (const Offer& offer : offers) {
    for (unsigned number = 0; number < offer.replicas(); ++number) available.push_back(replica_id(offer, number));
  }
  available.erase(available.begin());
  const auto all_on = [&](unsigned count, std::size_t offer) {
    return testing::AllOf(testing::SizeIs(count), testing::Each(testing::StartsWith(offers.at(offer).id + "::")));
  };
  EXPECT_THAT(prefer_replicas(available, {}, 1, offers), all_on(1, 1));
  EXPECT_THAT(prefer_replicas(available, {}, 2, offers), all_on(2, 2));
  EXPECT_THAT(prefer_replicas(available, {}, 3, offers), all_on(3, 1));
  EXPECT_THAT(prefer_replicas(available, {available.front()}, 2, offers), all_on(2, 0));
  EXPECT_EQ(prefer_replicas(available, {}, 5, offers).size(), 5);  // for Allocate to refuse, with the cause
}

TEST(Replicas, OfTwoInstancesAreRefused) {
  const auto offers = catalogue("sharing: {mig: 1g.5gb}", {handed_over(card(0))}).offers;
  std::vector<std::string> warnings;
  const ReplicaIds ids{replica_id(offers[0], 0), replica_id(offers[1], 0)};
  EXPECT_THAT(refusal_of([&] { lodge_replicas(ids, pod_with(), "main", offers, warnings); }),
              HasSubstr("only one MIG"));
}

TEST(Replicas, OfCardsWithDifferentSettingsKeepToTheSharedAndEnforcedOne) {
  const auto lodged = [](const std::string& exception) {
    const auto offers =
        catalogue("{sharing: {clients: 4}, overrides: [{" + exception + "}]}", {card(0), card(1)}).offers;
    std::vector<std::string> warnings;
    return lodge_replicas({"GPU-0::0", "GPU-1::0"}, pod_with(), "main", offers, warnings);
  };
  const std::uint64_t share = catalogue("sharing: {clients: 4}").offers.at(0).replica_bytes();
  for (const unsigned gpu : {0, 1}) {
    const Allotment capped = lodged(text("gpus: {}, reportOnly: true", gpu)).allotment;
    EXPECT_EQ(std::pair(capped.request_bytes, capped.limit_bytes), std::pair(share, share));
    EXPECT_EQ(lodged(text("gpus: {}, clients: 1", gpu)).partition.spec.isolation, model::Isolation::kMps);
  }
  const Allotment reported = lodged("gpus: A100, reportOnly: true").allotment;
  EXPECT_EQ(reported.report_above_bytes, share);
  EXPECT_GT(reported.limit_bytes, 3 * share);
}

TEST(Replicas, OfTwoResourcesAreRefused) {
  Json pod = pod_with();
  const Json limits{{"nvidia.com/mig-1g.5gb", "1"}, {"nvidia.com/gpu", "1"}};
  pod["spec"]["containers"].push_back({{"name", "main"}, {"resources", {{"limits", limits}}}});
  std::vector<std::string> warnings;
  EXPECT_THAT(refusal_of([&] { lodge_replicas({"GPU-0::0"}, pod, "main", catalogue("{}").offers, warnings); }),
              HasSubstr("two kinds of GPU"));
}

Lodging fraction(const std::map<std::string, std::string>& changes) {
  Json annotations{{cluster::fraction_key("main", "gpus.devices"), "0"},
                   {cluster::fraction_key("main", "gpu-memory.request"), "4Gi"}};
  for (const auto& [setting, value] : changes) {
    const std::string key = cluster::fraction_key("main", setting);
    value.empty() ? void(annotations.erase(key)) : void(annotations[key] = value);
  }
  return lodge_fraction(pod_with(annotations), "main",
                        catalogue("sharing: {way: annotations}", {card(0), card(1)}).offers);
}

TEST(Fractions, RequestAndLimitDefaultToEachOther) {
  EXPECT_EQ(fraction({}).allotment.limit_bytes, 4 * kGiB);
  EXPECT_EQ(fraction({{"gpu-memory.request", ""}, {"gpu-memory.limit", "1e9"}}).allotment.request_bytes, 954 * kMiB);
  EXPECT_EQ(fraction({{"gpus.devices", "k8s.device-plugin.nvidia.com/gpu=GPU-1, 0"}}).partition.spec.gpu_count, 2);
  EXPECT_EQ(fraction({{"gpu-compute.portion", "0.25"}}).manifest().spec.compute_limit, Share::percent(25));
}

TEST(Fractions, ABadValueIsRefusedWithItsKey) {
  for (const auto& bad : std::vector<std::pair<std::string, std::string>>{{"gpu-memory.request", "4g"},
                                                                          {"gpu-memory.request", "-1Gi"},
                                                                          {"gpu-memory.request", "4096"},
                                                                          {"gpu-memory.limit", "1Gi"},
                                                                          {"gpu-compute.mode", "mps"},
                                                                          {"gpu-compute.portion", "nan"},
                                                                          {"gpu-compute.portion", "1.5"},
                                                                          {"gpus.devices", "all"},
                                                                          {"gpus.devices", ","},
                                                                          {"gpus.devices", ""}}) {
    EXPECT_THAT(refusal_of([&] { fraction({bad}); }), HasSubstr("container.main." + bad.first)) << bad.second;
  }
}

TEST(Fractions, AnUncappedContainerIsFoundInAnotherPartOfTheCensusThanItsPod) {
  const Json pod = pod_with({{cluster::fraction_key("main", "gpu-memory.request"), "4Gi"}});
  Census census;
  Census::Part first{.uncapped = {{"before", "b", "main"}, {"sidecar", "a", "logs"}}, .more = true};
  first.pods["a"] = pod;
  EXPECT_TRUE(census.take(first).empty());
  Census::Part last{.uncapped = {{"after", "a", "main"}, {"podless", "c", "main"}}};
  last.pods["b"] = pod;
  std::vector<std::string> ids;
  for (const Census::Stray& stray : census.take(last)) ids.push_back(stray.container.id);
  EXPECT_THAT(ids, ElementsAre("before", "after"));
  EXPECT_TRUE(census.take({}).empty());
}

TEST(Resizing, StaysWithinTheAllotmentThatTheMemoKeeps) {
  const Lodging given = fraction({{"gpu-memory.limit", "8Gi"}});
  const model::Partition small = resized(given, pod_with({{"tranche/memory", "6Gi"}, {"tranche/memory.main", "2Gi"}}));
  EXPECT_EQ(std::pair(small.spec.memory_request, small.spec.memory_limit), std::pair(Size(2 * kGiB), Size(2 * kGiB)));
  const Lodging found = lodging_in(small).value();
  const model::Partition large = resized(found, pod_with({{"tranche/memory", "8Gi"}}));
  EXPECT_EQ(std::pair(large.spec.memory_request, large.spec.memory_limit), std::pair(Size(4 * kGiB), Size(8 * kGiB)));
  EXPECT_THAT(refusal_of([&] {
                resized(found, pod_with({{"tranche/memory", "9Gi"}}));
              }),
              HasSubstr("more than the 8Gi"));
  EXPECT_THAT(refusal_of([&] {
                resized(found, pod_with({{"tranche/compute", "10%"}}));
              }),
              HasSubstr("more than the 0%"));
}

}  // namespace
}  // namespace tranche::kube::test
