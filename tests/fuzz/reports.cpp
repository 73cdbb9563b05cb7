// What only the command line reads: the daemon's reports, and the results of `bench`.
#include <algorithm>

#include "bench/report.h"
#include "model/audit.h"
#include "model/codec.h"
#include "model/history.h"
#include "model/traffic.h"
#include "model/usage.h"
#include "target.h"

namespace tranche::fuzz {
namespace {

// `-o json` prints what was decoded. Rounding may change it once more, so only reading it back is required.
template <typename Value>
void check_printable(const std::string& json, std::string (*write)(const Value&) = model::encode<Value>) {
  const std::string printed = write(model::decode<Value>(json, "reply"));
  surely([&] { return model::decode<Value>(printed, "output"); });
}

// The first letter says what it is.
void check_reply(const std::string& input) {
  const std::string json = input.substr(std::min<std::size_t>(input.size(), 1));
  switch (input[0]) {
    case 'h':
      return check_printable<model::History>(json);
    case 'u':
      return check_printable<model::UsageReport>(json);
    case 'a':
      return check_printable<model::AuditPage>(json, model::encode_audit);
    case 't':
      return check_printable<std::vector<model::Traffic>>(json);
    case 'e':
      return check_printable<std::vector<model::Event>>(json);
    case 'c':
      return check_printable<std::vector<model::Check>>(json);
    case 'l':
      return check_printable<model::LogPage>(json);
    default:
      fail(Code::kInvalid, "no reply has that letter");
  }
}

void check_bench_result(const std::string& input) {
  const std::string page = bench::report_html({bench::parse_result(input, "file")});
  require(page.find("<script") == std::string::npos, "a result's text stays text");
}

constexpr const char* kSummary = R"("summary": {"offered": 2, "attainment": 0.5, "completedTokensPerSecond": 9,
"ttftMs": {"p50": 3, "p99": 40}, "tpotMs": {"p99": 2}})";

std::string result_with(const std::string& members) {
  return text(R"({{"version": 1, "label": "<script>", "interrupted": false, "warnings": ["<script>"],
"setup": {{"streams": [{{"ttftMs": 50, "<script>": [1]}}], "sweep": {{"usdPerHour": 2}}}}, {}}})",
              members);
}

}  // namespace

Targets report_targets() {
  return {
      {"reply",
       check_reply,
       {R"(h{"from": 1, "stepSeconds": 5, "points": 2, "simulated": true, "items": [{"name": "a", "tenant": "t",
           "trust": "trusted", "gpus": ["GPU-a"], "gpuModel": "H100", "gpuMemoryBytes": 9,
           "measures": {"busyPercent": {"mean": [1.5, null], "peak": [2, null]}}}]})",
        R"(u{"from": 1, "to": 2, "simulated": false, "items": [{"tenant": "t", "gpuHours": 1, "usedGpuHours": 0.5,
           "gibHours": 8, "usedGibHours": 4e-3, "cost": 6.88}]})",
        R"(a{"last": 1, "items": [{"metadata": {"name": "1"}, "status": {"time": "", "actor": {"kind": "peer", "uid": 0},
           "action": "run", "outcome": "done", "detail": "", "count": 1, "hash": "0"}}]})",
        R"(t{"items": [{"tenant": "t", "model": "m", "waiting": 0, "running": 0, "completed": 1, "refused": 0,
           "failed": 0, "invalid": 0, "cancelled": 0, "metTarget": 1, "missedTarget": 0, "inputTokens": 2,
           "outputTokens": 3, "tpotMs": {"count": 0}, "queueMs": {"count": 0}, "ttftMs": {"count": 1, "mean": 1,
           "p50": 1, "p90": 1, "p99": 1, "max": 1, "sum": 1, "within": [1]}}]})",
        R"(e{"items": [{"metadata": {"name": "7"}, "status": {"time": "", "severity": "Warning", "reason": "Xid",
           "message": "a"}}]})",
        R"(c{"items": [{"name": "MPS", "verdict": "ok", "detail": ""}]})",
        R"(l{"from": 0, "next": 2, "text": "a\n"})"}},
      {"bench_result",
       check_bench_result,
       {result_with(text(R"("kind": "run", {}, "streams": [], "requests": [{{"outcome": "refused"}},
           {{"outcome": "completed", "dueSeconds": 1, "ttftMs": 3, "tpotMs": 2}}])",
                         kSummary)),
        result_with(text(R"("kind": "sweep", "best": {{"concurrency": 4, "tokensPerDollar": 1e6, {0}}},
           "steps": [{{"concurrency": 4, {0}}}])",
                         kSummary))}}};
}

}  // namespace tranche::fuzz
