// Tables and readings from files: CSV, traces, scrapes, query results and nvidia-smi's logs.
#include <algorithm>
#include <cmath>

#include "base/text_file.h"
#include "bench/trace.h"
#include "formats/csv.h"
#include "rightsize/files.h"
#include "rightsize/query_result.h"
#include "rightsize/report.h"
#include "target.h"

namespace tranche::fuzz {
namespace {

namespace sizing = policy::sizing;

// With every cell in quotes.
std::string rewritten_csv(const std::string& content, char delimiter) {
  std::string rows;
  int line = 0;
  for (formats::CsvReader reader(content, delimiter); reader.next(); rows += '\n') {
    require(std::exchange(line, reader.line()) < reader.line(), "each row starts on a later line");
    require(!reader.cells().back().empty(), "a row does not end in an empty cell");
    for (const std::string& cell : reader.cells()) rows += enclose(cell, '"', "\"\"") + delimiter;
  }
  return rows;
}

void check_csv(const std::string& input) {
  for (const char delimiter : {',', '\t'}) {
    const std::string rows = rewritten_csv(input, delimiter);
    require_same(rows, rewritten_csv(rows, delimiter), "quoted cells read back");
  }
}

void check_cell(const std::string& input) {
  const rightsize::Moment moment = rightsize::parse_moment(input);
  for (const std::optional<double> seconds : {moment.day_first, moment.month_first})
    require(std::abs(seconds.value_or(0)) < 3e11, "a moment is within four digits of years");
  if (moment.day_first || moment.month_first || rightsize::is_missing(input)) return;
  const double number = rightsize::parse_amount(input, false, '.').number;
  if (!std::isfinite(number)) return;  // the collector drops it
  require(surely([&] { return rightsize::parse_amount(text("{}", number), false, '.').number; }) == number,
          "an amount reads back");
  rightsize::parse_amount(input, true, ',');
}

void check_trace(const std::string& input) {
  const std::vector<bench::Arrival> arrivals = bench::parse_trace(read_text_file(file_with(input), 1), "file");
  require(arrivals.front().seconds == 0 && std::ranges::is_sorted(arrivals, {}, &bench::Arrival::seconds),
          "arrivals are in order from 0");
  for (const bench::Arrival& arrival : arrivals) {
    for (const std::uint32_t tokens : {arrival.input_tokens, arrival.output_tokens})
      require(tokens >= 1 && tokens <= bench::kMostTokens, "a request has some tokens, and not too many");
  }
}

// The policy indexes by all of this unchecked.
std::string checked_account(const sizing::Observations& fleet) {
  require(fleet.steps <= rightsize::kMostSteps && fleet.window_seconds >= 0, "the grid is bounded");
  std::string account = text("{} {} {}", fleet.start_seconds, fleet.step_seconds, fleet.steps);
  for (const sizing::Series& series : fleet.series) {
    require(series.card < fleet.cards.size(), "a series has a card");
    require(0 <= series.from && series.from < series.to && series.to <= fleet.steps, "a series is on the grid");
    account += text("\n{} {} {}", fleet.cards[series.card].id, series.instance, series.member);
    for (const sizing::Timeline* line : {&series.memory_mib, &series.compute, &series.bandwidth}) {
      require(line->values.empty() || (line->first >= 0 && line->end() <= fleet.steps), "readings are on the grid");
      for (const float value : line->readings()) {
        require(value >= 0 && value <= (line == &series.memory_mib ? 0x1p20F : 100.0F), "a reading is possible");
        account += text(" {}", value);
      }
    }
  }
  return account;
}

// As `rightsize --from` does, which tells the kinds of file apart by their content.
void check_metrics_file(const std::string& input) {
  rightsize::Collector collector;
  read_files({file_with(input)}, {.group_by = "owner", .interval = 10s}, collector);
  checked_account(make_report("file", collector, {}).fleet);
}

std::string read_query_result(const Pieces& pieces) {
  rightsize::Collector collector;
  rightsize::QueryResultReader reader(collector, {"reply", "pod"});
  for (const std::string& piece : pieces) reader.put(piece);
  reader.finish();
  return checked_account(collector.finish(1h));
}

constexpr const char* kScrape = R"(# TYPE DCGM_FI_DEV_FB_USED gauge
DCGM_FI_DEV_FB_USED{gpu="0",UUID="GPU-a",modelName="NVIDIA H100 80GB HBM3",pod="a-0",namespace="n"} 9000 1700000000000
DCGM_FI_DEV_FB_FREE{gpu="0",UUID="GPU-a",pod="a-0",namespace="n"} 72000 1700000000000
DCGM_FI_DEV_GPU_UTIL{gpu="0",UUID="GPU-a",pod="a-0",namespace="n"} 35 1700003600
DCGM_FI_PROF_SM_ACTIVE{UUID="GPU-b",GPU_I_ID="1",GPU_I_PROFILE="1g.10gb",exported_pod="b\"\n"} 0.5 1700007200
)";

constexpr const char* kSmiLog = R"(timestamp, index, name, memory.total [MiB], memory.used [MiB], utilization.gpu [%]
2026/07/04 08:12:53.100, 0, NVIDIA A100-SXM4-40GB, 40960 MiB, 19818 MiB, 35 %
2026/07/04 09:12:53.100, 0, NVIDIA A100-SXM4-40GB, 40960 MiB, [N/A], 0 %
)";

constexpr const char* kQueryResult = R"({"status": "success", "warnings": ["w"], "data": {"result": [{"metric":
{"__name__": "DCGM_FI_DEV_FB_USED", "UUID": "GPU-a", "pod": "a"}, "values": [[1700000000, "9"], [1700000060.5, "NaN"]]}]}}
[{"value": [1700000000, "7"], "metric": {"__name__": "DCGM_FI_DEV_GPU_UTIL", "gpu": 0}}])";

}  // namespace

Targets metrics_targets() {
  return {
      {"csv", check_csv, {"a, \"b,\"\"c\"\"\",\r\n\r\n\"d\ne\"\tf\r"}},
      {"cell", check_cell, {"2026/07/04 08:12:53.100", "Sat 4 Jul 26 8:12 pm +02:00", "46207,5", "1,024.5 MiB"}},
      {"trace",
       check_trace,
       {"TIMESTAMP,ContextTokens,GeneratedTokens\n2023-11-16 18:15:46.680,374,44\n2023-11-16T18:15:45+01:00,1.0,0",
        R"({"timestamp": 12.5, "input_length": 600, "output_length": 9, "hash_ids": [0, 1]})"}},
      {"scrape", check_metrics_file, {kScrape, "DCGM_FI_DEV_FB_USED{gpu=\"0\"} 1\nDCGM_FI_DEV_FB_USED{gpu=\"0\"} 2"}},
      {"smi_log",
       check_metrics_file,
       {kSmiLog, "# Apps\ntimestamp;pid;process_name;used_gpu_memory\n14.07.2026 08:12;7;\"/bin/a\";1,5 GiB\n"}},
      {"query_result",
       [](const std::string& input) { require_same_in_any_pieces(input, read_query_result); },
       {kQueryResult}}};
}

}  // namespace tranche::fuzz
