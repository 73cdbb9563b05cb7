#include "model/codec.h"
#include "model/config.h"
#include "support.h"

namespace tranche::model {
namespace {

std::string config_error(const std::string& yaml) {
  return refusal([&] { parse_config(yaml, "c.yaml"); });
}

Partition manifest(const std::string& spec) {
  return read_manifest(Document::from_json(R"({"metadata": {"name": "a"}, "spec": )" + spec + "}", "body").root());
}

TEST(Config, ReadsTheSameHoweverItWasSaved) {
  for (const char* yaml :
       {"stopGrace: 2s\ntenants:\n  search:\n    quota: {memory: 4Gi, compute: 150%, partitions: 8}\n",
        "\xef\xbb\xbf---\r\n# none\r\n---\r\nstopGrace: '2s'\r\ntenants:\r\n  search:\r\n    quota:\r\n"
        "      memory: 4 GiB\r\n      compute: 150%\r\n      partitions: 8\r\n",
        R"({"stopGrace": "2000ms", "tenants": {"search": {"quota":
                              {"memory": 4294967296, "compute": "150%", "partitions": 8.0}}}})"}) {
    const Config config = parse_config(yaml, "c.yaml");
    EXPECT_EQ(config.stop_grace, 2s);
    ASSERT_EQ(config.tenants.size(), 2);
    EXPECT_EQ(config.tenants[1].name, "search");
    EXPECT_EQ(config.tenants[1].quota.memory_bytes, 4 * kGiB);
    EXPECT_EQ(config.tenants[1].quota.compute, Share::percent(150));
    EXPECT_EQ(config.tenants[1].quota.partitions, 8);
  }
}

TEST(Config, DefaultTenantAlwaysExistsAndCanBeGivenAQuota) {
  EXPECT_EQ(parse_config("", "c.yaml").tenants.at(0).name, "default");
  const Config config = parse_config("tenants: {default: {quota: {partitions: 1}}}", "c.yaml");
  ASSERT_EQ(config.tenants.size(), 1);
  EXPECT_EQ(config.tenants[0].quota.partitions, 1);
}

TEST(Config, WeightIsOneUnlessGiven) {
  const Config config = parse_config("tenants: {search: {weight: 1000}}", "c.yaml");
  EXPECT_EQ(config.tenants.at(0).weight, 1);
  EXPECT_EQ(decode<Tenant>(encode(config.tenants.at(1)), "test").weight, 1000);
}

TEST(Config, ErrorsNameTheLineTheKeyAndTheWayOut) {
  const std::pair<const char*, const char*> cases[] = {
      {"\nstopgrace: 1s", R"(c.yaml:2: stopgrace: unknown key; the nearest valid one here is "stopGrace")"},
      {"tenants:\n a:\n  quota:\n   memroy: 1Gi", R"(c.yaml:4: tenants.a.quota.memroy: unknown key)"},
      {"tenants:\n a:\n  memory: 1Gi",
       R"(c.yaml:3: tenants.a.memory: unknown key; the nearest valid one here is "quota")"},
      {"tenants:\n a:\n  quota: {memory: 8Gx}", R"(c.yaml:3: tenants.a.quota.memory: "8Gx" is not a size)"},
      {"tenants:\n a:\n  quota:\n   memory:\n", "c.yaml:4: tenants.a.quota.memory: expected a single value"},
      {"tenants:\n a:\n  quota: {partitions: -1}", "is not a whole number"},
      {"tenants:\n a:\n  users: [a b]",
       "c.yaml:3: tenants.a.users[0]: \"a b\" is not the name or uid of a Unix account"},
      {"tenants:\n a:\n  weight: 0", R"(c.yaml:3: tenants.a.weight: "0" is not a whole number from 1 to 1000)"},
      {"tenants:\n a:\n  weight: 1001", "from 1 to 1000"},
      {"tenants:\n a:\n  weight: 1.5", "from 1 to 1000"},
      {"tenants:\n a:\n a:\n", "c.yaml:3: tenants.a: this key is given twice"},
      {"tenants:\n My Team:\n", "like my-team"},
      {"tenants: [a]", "c.yaml:1: tenants: expected keys with values"},
      {"stopGrace: 1h", "at most 10m"},
      {"stopGrace: 1s\n---\ntenants:", "c.yaml:3: a second document"},
      {"tenants: {a", "not valid YAML"},
      {"tenants:\n  a:\n\tquota: {}\n  b:\n", "not tabs"},
      {"stopGrace: 1s\rtenants: 7\r", "c.yaml:2: tenants: expected keys"},
      {"tenants: &a {b: *a}", "check its aliases"}};
  for (const auto& [yaml, message] : cases) EXPECT_THAT(config_error(yaml), HasSubstr(message));
}

TEST(Config, AliasBombIsRefusedBeforeItIsExpanded) {
  std::string yaml = "a0: &a0 [x, x]\n";
  for (int i = 1; i < 12; ++i) yaml += text("a{0}: &a{0} [{1}]\n", i, join(std::vector(10, text("*a{}", i - 1)), ","));
  EXPECT_THAT(config_error(yaml), HasSubstr("check its aliases"));
}

TEST(Manifest, ShortFormsSetWhatTheContractSays) {
  const PartitionSpec spec = manifest(R"({"memory": "18Gi", "compute": "60%"})").spec;
  EXPECT_EQ(spec.memory_request, Size(18 * kGiB));
  EXPECT_EQ(spec.memory_limit, Size(18 * kGiB));
  EXPECT_EQ(spec.compute_request, Share::percent(60));
  EXPECT_FALSE(spec.compute_limit);
}

TEST(Manifest, LatencysDefaultRequestStaysWithinItsLimit) {
  const auto spec = manifest(R"({"memory": "1Gi", "priority": "latency", "compute": {"limit": "30%"}})").spec;
  EXPECT_EQ(spec.requested_compute(), Share::percent(30));
}

TEST(Manifest, DeepJsonIsRefused) {
  EXPECT_THAT(refusal([] { manifest(std::string(30'000, '[')); }), HasSubstr("nested more than 16 deep"));
}

TEST(Codec, PartitionSurvivesARoundTrip) {
  Partition partition = manifest(R"({"memory": {"request": "25%", "limit": "1500M"}, "priority": "batch",
      "compute": {"request": "12.5%", "limit": "40%"}, "gpus": {"count": 2, "select": "H100", "visible": ""}})");
  partition.uid = "00ff";
  partition.status = {
      State::kStopping, "a \"b\"\n", "now", {{"GPU-1", 1, 2, 3, 4, 5, 6, 0x8005}}, Isolation::kMps, {"w"}, 7,
      UINT64_MAX,       9,           true};
  const auto copy = decode<Partition>(encode(partition), "test");
  EXPECT_EQ(encode(copy), encode(partition));
  EXPECT_EQ(copy.status.gpus.at(0).fence, 0x8005);
  EXPECT_EQ(copy.status.reason, partition.status.reason);
  EXPECT_EQ(copy.spec.visible_gpus, "");
}

TEST(Codec, ComputeUseHasOneDecimalPlaceOrIsNull) {
  Partition partition = partition_of(kGiB);
  partition.status = {.gpus = {{.busy_percent = 99.96, .compute_used_percent = 10.04, .time_share = Share{3333}}, {}},
                      .active = true,
                      .throttled_seconds = 1.26};
  EXPECT_THAT(encode(partition), AllOf(HasSubstr(R"("busyPercent":100,"computeUsedPercent":10,"timeShare":"33.3%")"),
                                       HasSubstr(R"("busyPercent":null,"computeUsedPercent":null,"timeShare":null)"),
                                       HasSubstr(R"("computeUsedPercent":null,"active":true,"throttledSeconds":1.3)")));
  partition.uid = "00ff";
  partition.status.gpus[1] = {.compute_used_percent = 21, .time_share = Share{}};
  EXPECT_THAT(encode(partition), HasSubstr(R"("computeUsedPercent":15.5,"active")"));
  EXPECT_EQ(encode(decode<Partition>(encode(partition), "test")), encode(partition));
}

TEST(Patch, TellsWhatIsAbsentFromNullAndZero) {
  const Partition chat =
      manifest(R"({"memory": "1Gi", "priority": "latency", "compute": {"request": "20%", "limit": "70%"}})");
  const std::pair<const char*, const char*> cases[] = {{"{}", R"({"request":"20%","limit":"70%"})"},
                                                       {R"({"request":"0%"})", R"({"request":"0%","limit":"70%"})"},
                                                       {R"({"request":null})", R"({"request":"50%","limit":"70%"})"},
                                                       {R"({"limit":null})", R"({"request":"20%"})"},
                                                       {R"({"limit":"100%"})", R"({"request":"20%"})"}};
  for (const auto& [change, result] : cases) {
    const std::string body = text(R"({{"spec":{{"compute":{}}}}})", change);
    const auto patch = decode<PartitionPatch>(body, "test");
    EXPECT_EQ(encode(patch), body);
    const Partition resized{.name = "a", .uid = "00ff", .spec = patch.applied_to(chat.spec)};
    EXPECT_THAT(encode(decode<Partition>(encode(resized), "test")), HasSubstr(text(R"("compute":{},)", result)));
  }
}

TEST(Patch, NewLimitDoesNotMoveLatencysDefaultRequest) {
  const PartitionSpec spec = manifest(R"({"memory": "1Gi", "priority": "latency", "compute": {"limit": "30%"}})").spec;
  EXPECT_EQ(PartitionPatch{.compute_limit = kWholeShare}.applied_to(spec).requested_compute(), Share::percent(30));
}

TEST(Document, WhatIsNoNumberDoesNotReadAsZero) {
  for (const char* yaml : {"''", "1e999"}) {
    EXPECT_THAT(refusal([&] { Document::from_yaml(yaml, "file").root().real(); }), HasSubstr("is not a number"));
  }
}

TEST(Codec, YamlKeepsStringsApartFromNumbersAndTruthValues) {
  EXPECT_EQ(json_to_yaml(R"({"a": "12", "b": 12, "c": "no", "d": null, "f": "x"})"),
            "a: \"12\"\nb: 12\nc: \"no\"\nd: null\nf: x\n");
  EXPECT_EQ(json_to_yaml(R"({"NO": 1, "007": 2})"), "\"NO\": 1\n\"007\": 2\n");
}

}  // namespace
}  // namespace tranche::model
