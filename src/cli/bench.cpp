#include "cli/bench.h"

#include <arpa/inet.h>
#include <sys/utsname.h>

#include <algorithm>
#include <cstdlib>

#include "base/text_file.h"
#include "bench/client.h"
#include "bench/files.h"
#include "bench/load.h"
#include "bench/report.h"
#include "bench/sweep.h"
#include "cli/exit_status.h"
#include "cli/output.h"
#include "cli/own_nvml.h"
#include "device/activity_meter.h"

namespace tranche::cli {
namespace {

using bench::figure;

struct Meter {
  std::optional<bench::Card> card;
  bench::ActivityProbe probe;
};

bool is_local(const bench::Stream& stream) {
  const std::string host = lower(stream.url.host);
  in_addr address{};
  if (inet_pton(AF_INET, host.c_str(), &address) == 1) return ntohl(address.s_addr) >> 24U == IN_LOOPBACKNET;
  return host == "localhost" || host == "::1";
}

Meter open_meter(const Context& context, const Flag& selector) {
  const auto nvml = open_nvml(context);
  std::vector<model::Gpu> gpus = nvml->gpus();
  if (selector) std::erase_if(gpus, [&](const model::Gpu& gpu) { return !model::selects(*selector, gpu); });
  if (gpus.size() != 1) {
    fail(Code::kInvalid, "{} selects {} of this machine's GPUs; name one by its index", quote(selector.value_or("")),
         gpus.size());
  }
  const model::Gpu& gpu = gpus.front();
  return {bench::Card{gpu.index, gpu.uuid, gpu.model, nvml->driver_version(), gpu.total_bytes,
                      context.driver.simulate.has_value()},
          [nvml, gpus](Duration window) { return device::watch_activity(*nvml, gpus, window).front().sm_activity; }};
}

Meter find_meter(const Context& context, const Flag& selector, const bench::Plan& plan) {
  if (selector == "none" || (!selector && !std::ranges::all_of(plan.streams, is_local))) return {};
  try {
    return open_meter(context, selector);
  } catch (const Error& error) {
    if (selector) fail(error.code(), "--gpu: {}", error.what());
    return {};  // no card, or no telling which one serves
  }
}

bench::Circumstances describe_host() {
  utsname names{};
  uname(&names);
  return {.release = TRANCHE_VERSION,
          .started = timestamp(),
          .host = names.nodename,
          .kernel = text("{} {} {}", +names.sysname, +names.release, +names.machine),
          .cpus = std::thread::hardware_concurrency()};
}

// A stream's name is the user's text, and a terminal would obey what is in it.
std::string printable(const std::string& name) { return quote(name).size() == name.size() + 2 ? name : quote(name); }

void print_run(const bench::Plan& plan, const bench::Result& result, bool simulated) {
  Table table{{"STREAM"},
              {"offered"},
              {"completed"},
              {"refused"},
              {"failed"},
              {"met target"},
              {"attainment"},
              {"elapsed"},
              {"completed tokens/s"},
              {"qualified tokens/s"},
              {"TTFT ms p50/p90/p99"},
              {"TPOT ms p50/p90/p99"},
              {"late TTFT ms p50/p90/p99"},
              {"SM activity"}};
  const auto ranks = [](const bench::Spread& spread) {
    return spread.p50 ? text("{:.1f} / {:.1f} / {:.1f}", *spread.p50, *spread.p90, *spread.p99) : "-";
  };
  const auto add = [&](const std::string& name, const bench::Summary& summary) {
    auto row = table.begin();
    for (const std::string& cell :
         {name, text("{}", summary.offered), text("{}", summary.completed), text("{}", summary.refused),
          text("{}", summary.failed), text("{}", summary.met_target), bench::percentage(summary.attainment),
          figure(summary.elapsed_seconds, 2, " s"), figure(summary.completed_tokens_per_second, 1),
          figure(summary.qualified_tokens_per_second, 1), ranks(summary.ttft_ms), ranks(summary.tpot_ms),
          ranks(summary.late_ttft_ms), figure(summary.sm_activity_percent, 1, "%")}) {
      row++->push_back(cell);
    }
  };
  add("all", result.summary);
  if (plan.streams.size() > 1) {
    for (std::size_t i = 0; i < plan.streams.size(); ++i) add(printable(plan.streams[i].name), result.streams[i]);
  }
  print(table, simulated);
}

void print_sweep(const bench::Result& result, bool simulated) {
  Table table{{"CONCURRENCY", "MEETS", "ATTAINMENT", "TOKENS/S", "QUALIFIED/S", "TTFT P99", "TPOT P99", "SM ACTIVITY",
               "TOKENS/USD"}};
  for (const bench::Step& step : result.steps) {
    const bench::Summary& summary = step.summary;
    table.push_back({text("{}", step.concurrency), step.met_target ? "yes" : "no",
                     bench::percentage(summary.attainment), figure(summary.completed_tokens_per_second, 1),
                     figure(summary.qualified_tokens_per_second, 1), figure(summary.ttft_ms.p99, 1, " ms"),
                     figure(summary.tpot_ms.p99, 1, " ms"), figure(summary.sm_activity_percent, 1, "%"),
                     figure(step.tokens_per_dollar, 0)});
  }
  print(table, simulated);
  const bench::Step* best = result.best();
  if (best == nullptr) return print("No concurrency that was tried meets the targets.\n");
  print(text("The largest batch that meets the targets is {}, at {:.0f} qualified tokens a second{}.\n",
             best->concurrency, *best->summary.qualified_tokens_per_second,
             best->tokens_per_dollar ? text(" and {:.0f} tokens per dollar", *best->tokens_per_dollar) : ""));
}

int report(const std::vector<std::string>& paths, const Flag& html) {
  if (!html) fail(Code::kInvalid, "--html is missing; name the page to write");
  bench::check_outputs({*html}, paths);
  std::vector<model::Document> results;
  results.reserve(paths.size());
  for (const std::string& path : paths) {
    results.push_back(bench::parse_result(read_text_file(path, bench::kLargestResultMib), path));
  }
  bench::write_output(*html, bench::report_html(results));
  return 0;
}

int measure(const Context& context, bench::Plan plan, const bench::Settings& settings,
            const std::vector<std::string>& command) {
  const bool as_json = settings.choice("output", {"table", "json"}) == "json";
  const Flag out = settings.string("out");
  const Flag html = settings.string("html");
  std::vector<std::string> outputs;
  for (const Flag& path : {out, html}) {
    if (path) outputs.push_back(*path);
  }
  bench::check_outputs(outputs, plan.files);

  bench::Rig rig;
  const Meter meter = find_meter(context, settings.string("gpu"), plan);
  bench::choose_models(rig, plan);
  for (const std::string& warning : plan.warnings) tell(warning);
  bench::Circumstances circumstances = describe_host();
  circumstances.label = settings.string("label").value_or(out ? base_name(*out) : plan.streams.front().model);
  circumstances.command = command;
  circumstances.card = meter.card;

  bench::Result result = (plan.sweep ? bench::run_sweep : bench::run_load)(rig, plan, meter.probe);
  for (const std::string& warning : result.warnings) tell(warning);
  result.warnings.insert(result.warnings.begin(), plan.warnings.begin(), plan.warnings.end());
  const std::string json = bench::result_json(plan, circumstances, result);

  // One output that fails must not lose the others.
  int status = 0;
  const auto deliver = [&](const std::function<void()>& write) {
    try {
      write();
    } catch (const Error& error) {
      tell(error.what());
      status = kRefusal;
    }
  };
  if (out) deliver([&] { bench::write_output(*out, json); });
  if (html) deliver([&] { bench::write_output(*html, bench::report_html({bench::parse_result(json, "the result")})); });
  deliver([&] {
    const bool simulated = meter.card && meter.card->simulated;
    if (as_json) return print(json);
    return plan.sweep ? print_sweep(result, simulated) : print_run(plan, result, simulated);
  });

  if (result.interrupted) {
    tell("interrupted; the results are of what had run");
    return 128 + rig.signal();
  }
  const auto completes = [](const bench::Step& step) { return step.summary.completed > 0; };
  if (result.summary.completed > 0 || std::ranges::any_of(result.steps, completes)) return status;
  fail(Code::kUnavailable, "no request completed");
}

}  // namespace

int benchmark(const Context& context, const std::string& verb, const BenchFlags& flags) {
  std::vector<std::string> command = split("tranche " + verb, " ");
  const std::string kind = command.back();
  const std::vector<BenchOption> options = bench_options(kind);
  bench::Settings settings;
  for (const auto& [names, value] : flags.values) {
    if (!value) continue;
    const std::string flag = split(names, ",").back();
    if (std::ranges::count(options, names, &BenchOption::names) == 0) {
      fail(Code::kInvalid, "`tranche {0}` takes no {1}; see `tranche {0} --help`", verb, flag);
    }
    settings.add_flag(flag, *value);
    command.insert(command.end(), {flag, flag == "--token" ? "[token]" : *value});
  }
  if (kind == "report") return report(flags.results, settings.string("html"));
  return measure(context, kind == "sweep" ? bench::plan_sweep(settings) : bench::plan_load(settings), settings,
                 command);
}

}  // namespace tranche::cli
