// From the chart's values and NVIDIA's configuration to what a node publishes.
#include <rapidcheck.h>

#include "cards.h"
#include "kube/plan/labels.h"
#include "kube/plan/replicas.h"
#include "kube/plan/slices.h"
#include "policy/admission.h"

namespace tranche::kube::test {
namespace {

using testing::HasSubstr;

Offer under_nvidias(const std::string& yaml, const std::optional<std::string>& key = std::nullopt) {
  return catalogue("sharing: {clients: 3}", {card(0)}, {parse_nvidia_config(yaml, "theirs", key)}).offers.at(0);
}

TEST(Offers, TheLastOverrideThatSelectsACardCounts) {
  const auto offers = catalogue("{sharing: {clients: 4}, overrides: [{gpus: L4, clients: 2}, {gpus: 2, way: dra}]}",
                                {card(0, "NVIDIA L40"), card(1, "NVIDIA L4"), card(2, "NVIDIA L4")})
                          .offers;
  EXPECT_EQ(offers.at(0).replicas(), 4);
  EXPECT_EQ(offers.at(1).replicas(), 2);
  EXPECT_EQ(offers.at(2).replicas(), 0);
}

TEST(Offers, BadSettingsAreRefusedWithTheirPlace) {
  for (const auto& [yaml, words] :
       std::map<std::string, std::string>{{"sharing: {clients: 49}", "values:1: sharing.clients"},
                                          {"sharing: {mig: any}", "mig: any needs way: dra"},
                                          {"sharing: {way: annotations, mig: 1g.5gb}", "whole cards"},
                                          {"overrides: [{clients: 2}]", "gpus"},
                                          {"sharing: {stratgy: mps}", "\"strategy\""}}) {
    EXPECT_THAT(refusal_of([source = yaml] { parse_settings(source, "values"); }), HasSubstr(words));
  }
}

TEST(Offers, TheDaemonAdmitsEveryReplicaThatIsOffered) {
  EXPECT_TRUE(rc::check([] {
    model::GpuReport report = card(0);
    report.gpu.usable_bytes = *rc::gen::inRange<std::uint64_t>(8 * kGiB, 192 * kGiB);
    report.set_aside_bytes = *rc::gen::inRange<std::uint64_t>(0, 4 * kGiB);
    const unsigned clients = *rc::gen::resize(100, rc::gen::inRange(1U, kMostClients + 1));
    const auto offers = catalogue(text("sharing: {{clients: {}}}", clients), {report}).offers;
    std::vector<policy::Card> cards{{.gpu = report.gpu, .set_aside_bytes = report.set_aside_bytes}};
    const model::Tenant tenant{"team"};
    for (unsigned number = 0; number < clients; ++number) {
      std::vector<std::string> warnings;
      model::Partition one = lodge_replicas({replica_id(offers[0], number)}, {}, "", offers, warnings).manifest();
      one.status = policy::admit(one, {cards, tenant});
      cards[0].residents.push_back(policy::resident_of(one, one.status.gpus[0]));
    }
    RC_ASSERT(cards[0].unreserved_bytes() < 400 * kMiB);
  }));
}

TEST(NvidiaConfig, ReplacesTheStrategyAndTheClients) {
  const Offer turns = under_nvidias("sharing: {timeSlicing: {resources: [{name: nvidia.com/gpu, replicas: 10}]}}");
  EXPECT_EQ(std::tuple(turns.clients, turns.strategy, turns.resource, turns.one_at_most),
            std::tuple(10U, Strategy::kTimeSlicing, "nvidia.com/gpu", false));
  const Offer mps = under_nvidias("sharing: {mps: {renameByDefault: true, resources: [{name: gpu, replicas: 2}]}}");
  EXPECT_EQ(std::tuple(mps.clients, mps.strategy, mps.resource, mps.one_at_most),
            std::tuple(2U, Strategy::kMps, "nvidia.com/gpu.shared", true));
  EXPECT_EQ(under_nvidias("version: v1").clients, 1);
}

TEST(NvidiaConfig, AConfigMapIsChosenFromByItsKey) {
  const std::string map = R"(
kind: ConfigMap
data:
  small: "sharing: {mps: {resources: [{name: nvidia.com/gpu, replicas: 2}]}}"
  large: "sharing: {mps: {resources: [{name: nvidia.com/gpu, replicas: 8}]}}"
)";
  EXPECT_EQ(under_nvidias(map, "large").clients, 8);
  EXPECT_THAT(refusal_of([&] { under_nvidias(map); }), HasSubstr("choose one of [small, large]"));
}

TEST(NvidiaConfig, WhatHasNoEffectIsReportedAndWhatIsWrongIsRefused) {
  const NvidiaConfig config = parse_nvidia_config(
      "{flags: {gdsEnabled: true}, sharing: {mps: {resources: [{name: gpu, replicas: 2, devices: [0]}]}}}", "theirs",
      {});
  const model::Check check = catalogue("{}", {card(0)}, {config}).checks.back();
  EXPECT_EQ(check.verdict, model::Verdict::kWarning);
  EXPECT_THAT(describe(config),
              testing::StartsWith("nvidia.com/gpu: 2 replicas by mps, and one at most for a container\nno effect"));
  EXPECT_THAT(check.detail, testing::AllOf(HasSubstr("flags.gdsEnabled"), HasSubstr("devices")));
  EXPECT_THAT(refusal_of([] { under_nvidias("sharing: {mps: {resources: []}, timeSlicing: {resources: []}}"); }),
              HasSubstr("keep one"));
  EXPECT_THAT(refusal_of([] { under_nvidias("sharing: {mps: {resources: [{name: gpu, replicas: 100}]}}"); }),
              HasSubstr("48"));
}

TEST(Offers, InstancesOfTheDevicePluginDoNotOverlapAndShareByTurns) {
  const auto offers_of = [](const char* profile, const Circumstances& circumstances = {}) {
    return catalogue(text("sharing: {{mig: {}, clients: 4}}", profile), {handed_over(card(0))}, circumstances).offers;
  };
  EXPECT_EQ(offers_of("1g.5gb").size(), 7);
  EXPECT_EQ(offers_of("1g.5gb+me").size(), 1);
  EXPECT_EQ(offers_of("3g.20gb").at(1).strategy, Strategy::kTimeSlicing);
  EXPECT_EQ(offers_of("3g.20gb", {NvidiaConfig{.mixed_mig = true}}).at(0).resource, "nvidia.com/mig-3g.20gb");
  EXPECT_THAT(catalogue("sharing: {mig: 9g.9gb}", {handed_over(card(0))}).checks.at(0).detail,
              HasSubstr("no MIG profile"));
  EXPECT_THAT(catalogue("sharing: {mig: 1g.5gb}").checks.at(0).detail, HasSubstr("it has no MIG"));
}

TEST(Offers, ACardWhoseInstancesAreNotYetUsableIsNotOffered) {
  model::GpuReport report = handed_over(card(0));
  report.mig->enabled = true;
  report.mig->instances.emplace_back().origin = model::Origin::kForeign;
  const Catalogue made = catalogue("sharing: {mig: 1g.5gb}", {report});
  EXPECT_TRUE(made.offers.empty());
  EXPECT_THAT(made.checks.at(0).detail, HasSubstr("no compute instances"));
}

TEST(Labels, GkesSelectorNeedsEveryGpuToBeOfThatSize) {
  const char* const gke = "cloud.google.com/gke-gpu-partition-size";
  const Labels same = node_labels(catalogue("sharing: {mig: 1g.5gb}", {handed_over(card(0))}).offers);
  EXPECT_EQ(same.at(gke), "1g.5gb");
  EXPECT_EQ(same.at("nvidia.com/gpu.product"), "NVIDIA-A100-SXM4-40GB-MIG-1g.5gb");
  EXPECT_EQ(same.at("nvidia.com/gpu.count"), "7");
  const auto mixed = catalogue("overrides: [{gpus: 0, mig: 1g.5gb}]", {handed_over(card(0)), card(1)});
  EXPECT_FALSE(node_labels(mixed.offers).contains(gke));
}

TEST(Slices, ANewerServerGetsTheCountersInASliceOfTheirOwn) {
  const auto offers = catalogue("sharing: {way: dra, mig: any}", {handed_over(card(0))}).offers;
  const auto specs = slice_specs("node", offers, {.counters_apart = true});
  const Json& devices = specs.at("node-tranche-gpu-0");
  EXPECT_FALSE(devices.contains("sharedCounters"));
  EXPECT_EQ(devices["pool"]["resourceSliceCount"], 2);
  EXPECT_EQ(devices["devices"][0]["attributes"]["driverVersion"]["version"], "580.65.6");
  const Json& counters = specs.at("node-tranche-gpu-0-counters")["sharedCounters"][0]["counters"];
  EXPECT_EQ(counters["compute-slices"]["value"], "7");
  EXPECT_EQ(counters["profile-20"]["value"], "1");
}

TEST(Slices, WithoutCountersNoTwoDevicesOverlap) {
  const char* const settings = "sharing: {way: dra, mig: any}";
  const Json sent = slice_specs("node", catalogue(settings, {handed_over(card(0))}).offers, {}).begin()->second;
  Json returned = sent;
  Gates gates;
  learn_gates(sent, returned, gates);
  EXPECT_EQ(gates, Gates{});
  returned.erase("sharedCounters");
  learn_gates(sent, returned, gates);
  EXPECT_EQ(gates, Gates{.partitionable_devices = false});
  const auto offers = catalogue(settings, {handed_over(card(0))}, {.offers_may_overlap = false}).offers;
  EXPECT_EQ(offers.size(), 7);
  EXPECT_FALSE(slice_specs("node", offers, gates).begin()->second.contains("sharedCounters"));
}

}  // namespace
}  // namespace tranche::kube::test
