// tranche rightsize: what each workload needs, and what a fleet could free.
#include "cli/rightsize.h"

#include <algorithm>
#include <csignal>

#include "base/environment.h"
#include "base/text_file.h"
#include "bench/files.h"
#include "cli/connect.h"
#include "cli/exit_status.h"
#include "cli/flags.h"
#include "cli/output.h"
#include "rightsize/apply.h"
#include "rightsize/dcgm.h"
#include "rightsize/files.h"
#include "rightsize/history.h"
#include "rightsize/prometheus.h"
#include "rightsize/report.h"
#include "rightsize/workloads.h"

namespace tranche::cli {
namespace {

using rightsize::Report;

enum class Form { kTable, kJson, kCsv, kHtml };
std::vector<std::string_view> words(Form) { return {"table", "json", "csv", "html"}; }

constexpr Duration kUsualWindow = 7 * 24h;

Duration parse_positive_length(const std::string& spelling) {
  const Duration length = parse_duration(spelling);
  if (length <= 0s) fail(Code::kInvalid, "{} is too short; write a time like 30s, 12h or 7d", quote(spelling));
  return length;
}

std::int64_t parse_end(const std::string& spelling) {
  const auto [one, other] =
      rightsize::parse_moment(spelling.size() == 10 && spelling[4] == '-' ? spelling + " 00:00" : spelling);
  if (!one || one != other)
    fail(Code::kInvalid, "{} is not a time; write one like 2026-07-14T08:00:00Z", quote(spelling));
  return static_cast<std::int64_t>(*one);
}

unsigned parse_retries(const std::string& spelling) {
  const unsigned count = parse_integer<unsigned>(spelling).value_or(UINT32_MAX);
  if (count > 100) fail(Code::kInvalid, "{} is not a whole number up to 100", quote(spelling));
  return count;
}

// An error never repeats it.
std::string one_line(std::string_view secret, const std::string& origin) {
  secret = trim(secret);
  const auto is_control = [](unsigned char letter) { return letter < ' ' || letter == 0x7f; };
  if (secret.empty() || std::ranges::any_of(secret, is_control))
    fail(Code::kInvalid, "{} must be one line of text", origin);
  return std::string(secret);
}

std::optional<std::string> secret_from(const Flag& file, const char* variable_name) {
  if (file) return one_line(read_text_file(*file, 1), *file);
  const std::optional<std::string> value = variable(variable_name);
  return value ? std::optional(one_line(*value, variable_name)) : std::nullopt;
}

http::Headers headers_from(const RightsizeFlags& flags) {
  http::Headers headers;
  if (flags.user && flags.token_file) fail(Code::kInvalid, "give --user or --token-file, not both");
  if (flags.user) {
    const auto password = secret_from(flags.password_file, "PROMETHEUS_PASSWORD");
    if (!password) fail(Code::kInvalid, "--user needs a password, in --password-file or PROMETHEUS_PASSWORD");
    headers["Authorization"] = rightsize::basic_authorization(*flags.user, *password);
  } else if (flags.password_file) {
    fail(Code::kInvalid, "--password-file needs --user");
  } else if (const auto token = secret_from(flags.token_file, "PROMETHEUS_TOKEN")) {
    headers["Authorization"] = "Bearer " + *token;
  }
  for (const std::string& header : flags.headers) {
    const std::size_t colon =
        header.find_first_not_of("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_");
    if (colon == 0 || colon == std::string::npos || header[colon] != ':') {
      fail(Code::kInvalid, "--header takes a name and a value, like 'X-Scope-OrgID: search'");
    }
    headers[header.substr(0, colon)] = one_line(header.substr(colon + 1), "the value of a --header");
  }
  return headers;
}

rightsize::Prometheus prometheus_from(const RightsizeFlags& flags, Duration window) {
  rightsize::Prometheus source{.headers = headers_from(flags), .ca_file = flags.ca_file};
  read_flag("--prometheus", flags.prometheus, source.url, parse_url);
  // People paste the address of a route as often as the server's.
  source.url.path = source.url.path.substr(0, std::min(source.url.path.rfind("/api/v1/query"), source.url.path.size()));
  if (source.url.path.ends_with("/api/v1")) source.url.path.erase(source.url.path.size() - 7);
  source.group_by = flags.group_by.value_or(std::string(rightsize::kByOwner));
  source.window_seconds = std::max<std::int64_t>(window / 1s, 1);
  source.end_seconds = since_epoch() / 1s;
  read_flag("--end", flags.end, source.end_seconds, parse_end);
  read_flag("--timeout", flags.timeout, source.timeout, parse_positive_length);
  read_flag("--retries", flags.retries, source.retries, parse_retries);
  for (const std::string& match : flags.match)
    read_flag("--match", match, source.matchers.emplace_back(), rightsize::parse_matcher);
  return source;
}

Report from_prometheus(const RightsizeFlags& flags, const rightsize::Criteria& criteria) {
  const rightsize::Prometheus source = prometheus_from(flags, criteria.window.value_or(kUsualWindow));
  rightsize::Collector collector(source.step_seconds());
  std::signal(SIGPIPE, SIG_IGN);
  rightsize::read_prometheus(source, collector);
  std::signal(SIGPIPE, SIG_DFL);
  if (collector.size() == 0) {
    fail(Code::kNotFound,
         "{} has no {} or {} in the window, so use is unknown; check --window and --match, and that it scrapes the "
         "DCGM exporter",
         source.url.spelling(), rightsize::kFbUsed.name, rightsize::kGpuUtil.name);
  }
  return make_report(source.url.spelling(), collector, criteria);
}

Report from_files(const RightsizeFlags& flags, const rightsize::Criteria& criteria) {
  rightsize::FileOptions options{flags.group_by.value_or(std::string(rightsize::kByOwner))};
  read_flag("--interval", flags.interval, options.interval, parse_positive_length);
  read_flag("--date-order", flags.date_order, options.date_order, model::parse_word<rightsize::DateOrder>);
  rightsize::Collector collector;
  read_files(flags.from, options, collector);
  const std::size_t others = flags.from.size() - 1;
  const std::string source =
      rightsize::printable(flags.from.front()) + (others > 0 ? text(" and {} more", others) : "");
  Report report = make_report(source, collector, criteria);
  if (report.fleet.cards.empty()) {
    fail(Code::kNotFound,
         "there are no readings of GPU memory or compute in {}, so use is unknown; it needs rows of nvidia-smi, or {} "
         "and {}",
         source, rightsize::kFbUsed.name, rightsize::kGpuUtil.name);
  }
  return report;
}

Report from_daemon(const Context& context, const RightsizeFlags& flags, const rightsize::Criteria& criteria) {
  Duration window = kUsualWindow;
  read_flag("--window", flags.window, window, model::parse_window);
  const client::Client daemon = connect(context);
  rightsize::Collector collector;
  const bool simulated = rightsize::read_history(daemon, window, collector);
  Report report = make_report("the daemon's history", collector, criteria);
  report.simulated = simulated;
  if (report.fleet.cards.empty())
    fail(Code::kNotFound, "the daemon has no history yet; let it run, or name a source with --prometheus or --from");
  if (flags.apply) apply_advice(daemon, flags.lower_limits, report);
  return report;
}

// A flag that the source cannot honour is refused, not ignored.
void check_sources(const RightsizeFlags& flags) {
  const bool files = !flags.from.empty(), server = flags.prometheus.has_value();
  if (files && server) fail(Code::kInvalid, "give --from or --prometheus, not both");
  using Given = std::initializer_list<std::pair<const char*, bool>>;
  const auto only_with = [](bool holds, const char* source, Given given) {
    for (const auto& [name, is_given] : given) {
      if (is_given && !holds) fail(Code::kInvalid, "{} is only for {}", name, source);
    }
  };
  only_with(server, "--prometheus",
            {{"--end", flags.end.has_value()},
             {"--match", !flags.match.empty()},
             {"--header", !flags.headers.empty()},
             {"--token-file", flags.token_file.has_value()},
             {"--user", flags.user.has_value()},
             {"--password-file", flags.password_file.has_value()},
             {"--ca-file", flags.ca_file.has_value()},
             {"--timeout", flags.timeout.has_value()},
             {"--retries", flags.retries.has_value()}});
  only_with(files, "--from",
            {{"--interval", flags.interval.has_value()}, {"--date-order", flags.date_order.has_value()}});
  only_with(files || server, "--from and --prometheus",
            {{"--group-by", flags.group_by.has_value()}, {"--gpu-memory", flags.gpu_memory.has_value()}});
  only_with(files || server, "--from and --prometheus", {{"--kubernetes", flags.kubernetes}});
  only_with((!files && !server) || flags.kubernetes, "the daemon's own history, or --kubernetes",
            {{"--apply", flags.apply}});
  only_with(flags.apply || flags.kubernetes, "--apply or --kubernetes", {{"--lower-limits", flags.lower_limits}});
  only_with(flags.apply && flags.kubernetes, "--kubernetes --apply",
            {{"--maintenance-window", flags.maintenance_window.has_value()}});
}

rightsize::PatchOptions patch_options_from(const RightsizeFlags& flags, Form form) {
  rightsize::PatchOptions options{.lower_limits = flags.lower_limits, .as_json = form == Form::kJson};
  if (!flags.kubernetes) return options;
  if (form != Form::kTable && form != Form::kJson)
    fail(Code::kInvalid, "--kubernetes prints commands, or with -o json data");
  if (flags.group_by.value_or(std::string(rightsize::kByOwner)) != rightsize::kByOwner)
    fail(Code::kInvalid, "--kubernetes patches the owners of pods; drop --group-by");
  if (flags.apply && !flags.maintenance_window)
    fail(Code::kInvalid, "a patch restarts pods, so --apply needs a --maintenance-window, like 02:00-04:00");
  read_flag("--maintenance-window", flags.maintenance_window, options.apply_within, model::parse_daily_window);
  return options;
}

int show_patches(const Report& report, const rightsize::PatchOptions& options) {
  std::signal(SIGPIPE, SIG_IGN);
  const rightsize::Patched patched = patch_workloads(report, options);
  std::signal(SIGPIPE, SIG_DFL);
  print(patched.output);
  for (const auto* notes : {&report.notes, &patched.notes}) {
    for (const std::string& note : *notes) tell(note);
  }
  return patched.failed ? kRefusal : 0;
}

rightsize::Criteria criteria_from(const RightsizeFlags& flags) {
  rightsize::Criteria criteria{.untrusted = flags.untrusted};
  read_flag("--window", flags.window, criteria.window, parse_positive_length);
  read_flag("--gpu-memory", flags.gpu_memory, criteria.gpu_memory_bytes, parse_bytes);
  read_flag("--price", flags.price, criteria.price, model::parse_hourly_price);
  read_flag("--min-data", flags.min_data, criteria.least.time, parse_duration);
  if (flags.min_data) criteria.least.steps = 1;
  return criteria;
}

void show(const Report& report, Form form) {
  if (form == Form::kJson) return print(report_json(report));
  if (form == Form::kHtml) return print(report_html(report));
  if (form == Form::kCsv) {
    print(report_csv(report));

    if (report.resizes) {
      for (const auto& row : resize_rows(report)) tell(join(row, ", "));
    }
  } else {
    print(workload_rows(report), false);
    print("\n");
    if (report.resizes && report.resizes->empty()) print("No partition needed a resize.\n\n");
    if (report.resizes && !report.resizes->empty()) {
      print(resize_rows(report), false);
      print("\n");
    }
    print(summary_rows(report), report.simulated);
  }
  for (const std::string& note : report.notes) tell(note);
}

}  // namespace

int rightsize_fleet(const Context& context, const RightsizeFlags& flags) {
  check_sources(flags);
  Form form = Form::kTable;
  read_flag("--output", flags.output, form, model::parse_word<Form>);
  const rightsize::Criteria criteria = criteria_from(flags);
  const rightsize::PatchOptions patching = patch_options_from(flags, form);
  if (flags.html) {
    std::vector<std::string> inputs = flags.from;
    for (const Flag& file : {flags.token_file, flags.password_file, flags.ca_file}) {
      if (file) inputs.push_back(*file);
    }
    bench::check_outputs({*flags.html}, inputs);
  }
  const Report report = flags.prometheus     ? from_prometheus(flags, criteria)
                        : flags.from.empty() ? from_daemon(context, flags, criteria)
                                             : from_files(flags, criteria);
  if (flags.html) bench::write_output(*flags.html, report_html(report));
  if (flags.kubernetes) return show_patches(report, patching);
  show(report, form);
  const auto refused = [](const rightsize::Resize& resize) { return resize.refusal.has_value(); };
  return report.resizes && std::ranges::any_of(*report.resizes, refused) ? kRefusal : 0;
}

}  // namespace tranche::cli
