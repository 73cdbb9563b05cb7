// What is decoded from YAML and JSON.
#include <cmath>

#include "bench/json.h"
#include "model/codec.h"
#include "model/mig_codec.h"
#include "model/mig_parted.h"
#include "model/routes.h"
#include "model/token.h"
#include "profile/request.h"
#include "target.h"

namespace tranche::fuzz {
namespace {

using model::Document;

void check_manifests(const std::string& input) {
  // Once round first, since encoding replaces what is not UTF-8.
  const std::string sent = encode_manifests(model::read_manifests(Document::all_from_yaml(input, "file")));
  const auto again = [](const Document& document) { return encode_manifests(model::read_manifests({document})); };
  require_same(sent, surely([&] { return again(Document::from_json(sent, "request")); }),
               "the daemon reads what `apply` has read");
  require_same(sent, surely([&] { return again(Document::from_yaml(model::json_to_yaml(sent), "output")); }),
               "what is printed as YAML can be applied again");
}

void check_config(const std::string& input) {
  const model::Config config = model::parse_config(input, "file");
  require(config.tenants.front().name == model::kDefaultTenant, "the default tenant comes first");
  require(config.stop_grace <= model::kLongestStopGrace && config.sample_interval > 0ms, "times are within bounds");
  for (const model::Tenant& tenant : config.tenants) require(tenant.weight > 0, "a weight can be divided by");
  surely([&] { return Document::from_json(encode(config), "reply"); });
  const std::vector<model::Gpu> gpus{{0, "GPU-0abc", "NVIDIA H100", 0, 80 * kGiB, 79 * kGiB, {132, 8, 15, 12}}};
  require(reserves_on(config, gpus).at(0) <= gpus[0].usable_bytes, "no more is set aside than a card has");
  handed_over(config, gpus);
  pools_on(config.mps, gpus);
}

void check_mig_parted(const std::string& input) {
  const std::vector<model::Gpu> gpus{{.index = 0, .pci_device_id = 0x233010DE}, {.index = 1}};
  const std::vector<model::MigLayout> layouts = read_mig_parted(input, "file", std::nullopt, gpus);
  require(layouts.size() == 1 || (layouts.size() == 2 && layouts[0].gpu < layouts[1].gpu), "a card has one layout");
  const std::string sent = encode_layouts(layouts);
  require_same(sent, surely([&] { return encode_layouts(model::decode<std::vector<model::MigLayout>>(sent, "it")); }),
               "the daemon reads the layouts that are sent");
}

template <typename Value>
void check_codec(const std::string& json, std::string (*write)(const Value&) = model::encode<Value>) {
  const std::string written = write(model::decode<Value>(json, "message"));
  require_same(written, surely([&] { return write(model::decode<Value>(written, "message")); }),
               "a message that is passed on stays the same");
}

// Between the daemon, its clients, its gateway and its database. The first letter says what it is.
void check_message(const std::string& input) {
  const std::string json = input.substr(std::min<std::size_t>(input.size(), 1));
  switch (input[0]) {
    case 'p':
      return check_codec<model::Partition>(json);
    case 'r':
      return check_codec<model::PartitionPatch>(json);
    case 't':
      return check_codec<model::Tenant>(json);
    case 's':
      return check_codec<model::SignalRequest>(json);
    case 'l':
      return check_codec<model::LaunchSpec>(json);
    case 'a':
      return check_codec<model::Applied>(json);
    case 'k':
      return check_codec<model::TokenSpec>(json, model::encode_token);
    case 'o':
      return check_codec<model::Routes>(json, model::encode_routes);
    case 'g':
      return check_codec<model::GatewayState>(json, model::encode_state);
    default:
      fail(Code::kInvalid, "no message has that letter");
  }
}

void check_advice_request(const std::string& input) {
  const profile::Request request = profile::read_request("file", [&](const std::string& path) {
    return Document::from_yaml(path == "file" ? input : "points: [{sms: 8, speedPercent: 50}]", quote(path));
  });
  require(!request.gpus.empty() && !request.workloads.empty() && request.card.sms > 0, "there is something to divide");
  for (const policy::mig::Workload& workload : request.workloads) {
    unsigned sms = 0;
    for (const auto& point : workload.curve.points) {
      require(std::exchange(sms, point.sms) < point.sms && sms <= request.card.sms, "a curve rises within its card");
      require(point.speed >= 0 && point.speed <= 1, "a speed is a fraction");
    }
  }
}

// Only its settings are read, and none of the files or servers that it names.
void check_bench_plan(const std::string& input) {
  for (const bench::Settings& stream : bench::read_plan_file(file_with(input), {})) {
    require(stream.contains("url") && (stream.contains("rate") || stream.contains("trace")), "a stream has a load");
    for (const char* key : {"ttft", "tpot", "timeout"})
      require(std::isnormal(stream.seconds(key).value_or(1)), "a target is above zero");
    stream.read("extra", bench::parse_extra);
  }
}

constexpr const char* kManifests = R"(apiVersion: tranche/v1
kind: Tenant
metadata: {name: team}
spec: {weight: 2, users: [alice, "*"], quota: {memory: 40Gi, compute: 150%, partitions: 4}}
---
apiVersion: tranche/v1
kind: Partition
metadata: {name: chat, tenant: team}
spec:
  memory: {request: 8Gi, limit: 25%}
  compute: {request: 40%, limit: 60%}
  priority: latency
  suspendAfter: 5m
  engine: {command: [serve, --port, "${PORT}"], ready: /health, startTimeout: 15m, env: {A: b}}
  serving: {models: [a/b]}
)";

constexpr const char* kPartitionRecord = R"(p{"metadata": {"name": "job", "uid": "1f"}, "spec": {"memory": "1Gi"},
"status": {"state": "Running", "reason": "", "created": "", "isolation": "mps", "warnings": [], "processes": 1,
"refusals": 0, "unfencedLaunches": 0, "simulated": true, "throttledSeconds": 1.5, "gpus": [{"uuid": "GPU-a", "index": 0,
"memoryRequestBytes": 1, "memoryLimitBytes": 2, "memoryUsedBytes": 1, "requestedSms": 8, "sms": 16, "fence": [0, 1],
"busyPercent": 12.5}]}})";

constexpr const char* kConfig = R"(stopGrace: 5s
borrowersWindow: 2ms
suspendBudget: 25%
suspendPinned: 8Gi
historySize: 64Mi
placement: spread
reserve: {"0": 1Gi, h100: 5%}
mig: {gpus: all}
gateway: {account: nobody, maxBody: 2Mi, maxConnections: 64}
tenants: {team: {weight: 3, quota: {memory: 8Gi}}}
)";

constexpr const char* kMigParted = R"(version: v1
mig-configs:
  mixed:
    - {devices: all, mig-enabled: false}
    - {device-filter: "0x233010DE", devices: [0], mig-enabled: true, mig-devices: {1g.10gb: 2, 1c.3g.40gb: 3}}
)";

}  // namespace

Targets document_targets() {
  return {
      {"manifests",
       check_manifests,
       {kManifests,
        R"({"items": [{"apiVersion": "tranche/v1", "kind": "Partition", "metadata": {"name": "a"}, "spec": {"memory":
           "1Gi", "trust": "untrusted", "gpus": {"count": 1, "select": "0", "profile": "1g.10gb"}}}]})"}},
      {"config", check_config, {kConfig}},
      {"mig_parted",
       check_mig_parted,
       {kMigParted,
        "kind: ConfigMap\ndata:\n  a: '{version: v1, mig-configs: {off: [{devices: all, mig-enabled: false}]}}'"}},
      {"message",
       check_message,
       {kPartitionRecord, R"(r{"spec": {"memory": {"limit": "2Gi"}, "compute": {"request": "10%", "limit": null}}})",
        R"(t{"metadata": {"name": "a"}, "spec": {"weight": 2}, "status": {"memoryReservedBytes": 1,
           "computeRequestedPercent": 12.5, "partitions": 1}})",
        R"(s{"pid": 7, "startTicks": 9, "signal": 15})",
        R"(l{"directory": "/d", "preload": "/p", "clearPrefixes": ["A"], "devices": [], "environment": {"A": "b"},
           "mounts": [{"hostPath": "/a", "containerPath": "/b", "readOnly": true}]})",
        R"(a{"dryRun": true, "simulated": true, "items": []})", R"(k{"tenant": "team"})",
        R"(o{"routes": [], "tokens": [{"id": "1", "hash": "2"}], "weights": [{"tenant": "a", "weight": 2}]})",
        R"(g{"leases": [{"partitionUid": "1f", "tpotRatio": 0.5, "idleMs": 20}],
           "demands": [{"partitionUid": "2e", "spare": false}]})"}},
      {"advice_request",
       check_advice_request,
       {"gpus: {model: h100, select: [0, GPU-1a]}\nworkloads:\n- {name: a, profile: a.json, memory: 8Gi, keep: 80%}\n"
        "- {name: b, compute: 10%, profile: {peakMemoryBytes: 9000, points: [{sms: 32, speedPercent: 60}]}}"}},
      {"bench_plan",
       check_bench_plan,
       {"streams:\n- {url: 'http://a', rate: 2, burst: 4, tpot: 7.5ms, extra: {top_k: 1, stop: [a, null]}}\n"
        "- {url: 'http://b', trace: t.csv, timeout: 1m}"}}};
}

}  // namespace tranche::fuzz
