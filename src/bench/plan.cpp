#include "bench/plan.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/environment.h"
#include "base/text_file.h"
#include "bench/json.h"
#include "bench/trace.h"

namespace tranche::bench {
namespace {

constexpr unsigned kMostConcurrency = 16'384;

std::string parse_token(const std::string& spelling) {
  const std::string_view token = trim(spelling);
  if (!std::ranges::all_of(token, [](char letter) { return letter > ' ' && letter <= '~'; })) {
    fail(Code::kInvalid, "a token is one word of printable ASCII, and this is not");
  }
  return std::string(token);
}

std::string read_token(const Settings& settings) {
  settings.exclude("token", {"tokenFile"});
  if (const auto token = settings.read("token", parse_token)) return *token;
  const auto from_file = [](const std::string& path) {
    std::string token = parse_token(read_text_file(path, 1));
    if (token.empty()) fail(Code::kInvalid, "{} is empty", path);
    return token;
  };
  if (const auto token = settings.read("tokenFile", from_file)) return *token;
  Settings environment;
  environment["token"] = {variable("OPENAI_API_KEY").value_or(""), "OPENAI_API_KEY"};
  return *environment.read("token", parse_token);
}

// People paste the whole URL of a route as often as its base.
Url parse_base(const std::string& spelling) {
  Url url = parse_url(spelling);
  if (url.path.ends_with("/completions")) {
    fail(Code::kInvalid, "give the server's base, like http://localhost:8000/v1, and choose the route with --endpoint");
  }
  return url;
}

Random random_of(const Plan& plan, std::size_t position) { return Random(plan.seed).branch(position); }

void add_stream(Plan& plan, const Settings& settings) {
  if (!settings.contains("url")) fail(Code::kInvalid, "--url is missing; name a server, like http://localhost:8000");
  settings.exclude("trace", {"rate", "arrivals", "burst", "inputTokens", "outputTokens"});
  settings.exclude("rate", {"speed"});
  Stream stream;
  stream.name = settings.string("name").value_or(text("stream-{}", plan.streams.size() + 1));
  if (std::ranges::count(plan.streams, stream.name, &Stream::name) > 0) {
    fail(Code::kInvalid, "two streams are named {}; rename one", quote(stream.name));
  }
  stream.url = *settings.read("url", parse_base);
  stream.model = settings.string("model").value_or("");
  stream.token = read_token(settings);
  stream.ca_file = settings.read("caFile", [](const std::string& path) {
    if (read_text_file(path, 16).find("-----BEGIN") == std::string::npos) fail(Code::kInvalid, "{} is not PEM", path);
    return path;
  });
  if (settings.choice("endpoint", {"completions", "chat"}) == "chat") stream.endpoint = openai::Endpoint::kChat;
  if (settings.choice("prompt", {"words", "ids"}) == "ids") {
    if (stream.endpoint == openai::Endpoint::kChat) {
      fail(Code::kInvalid, "{}: chat takes no token ids; use words, or completions", settings.at("prompt").place);
    }
    stream.prompt = PromptKind::kIds;
  }
  stream.extra = settings.read("extra", parse_extra).value_or("{}");
  stream.targets = {settings.seconds("ttft").value_or(0.2) * 1000, settings.seconds("tpot").value_or(0.015) * 1000};
  stream.timeout_seconds = settings.seconds("timeout").value_or(600);

  stream.rate = settings.positive("rate");
  stream.burst = settings.whole("burst", 1, kMostRequests);
  const auto arrivals = settings.choice("arrivals", {"poisson", "burst"});
  if (arrivals == "poisson") settings.exclude("arrivals", {"burst"});
  if (arrivals == "burst" && !stream.burst) stream.burst = 10;
  stream.trace = settings.string("trace");
  stream.speed = settings.positive("speed").value_or(1);
  stream.size.input_tokens = settings.whole("inputTokens", 1, kMostTokens).value_or(1024);
  stream.size.output_tokens = settings.whole("outputTokens", 1, kMostTokens).value_or(256);
  stream.prompts = random_of(plan, plan.streams.size()).branch(1);

  for (const char* key : {"plan", "trace", "tokenFile", "caFile"}) {
    if (const auto path = settings.string(key)) plan.files.push_back(*path);
  }
  plan.streams.push_back(std::move(stream));
}

Plan start_plan(const Settings& flags) {
  return {flags.whole("seed", 0, UINT64_MAX).value_or(1), flags.seconds("duration").value_or(20)};
}

void check_count(double requests) {
  if (requests <= kMostRequests) return;
  fail(Code::kInvalid, "that is {:.0f} requests or more, and a run takes at most {}; shorten --duration", requests,
       kMostRequests);
}

void draw_arrivals(Stream& stream, double window_seconds, Random random) {
  const double count = std::round(*stream.rate * window_seconds);
  check_count(count);
  if (count == 0) {
    fail(Code::kInvalid, "a rate of {} a second offers no request in {} s; raise it or --duration", *stream.rate,
         window_seconds);
  }
  const auto whole = static_cast<std::size_t>(count);
  for (const double time : stream.burst ? burst_times(whole, *stream.burst, window_seconds, random)
                                        : poisson_times(whole, window_seconds, random)) {
    stream.arrivals.push_back({time, stream.size.input_tokens, stream.size.output_tokens});
  }
}

// Returns when its last request would be due, in the window or not.
double replay_trace(Stream& stream, Plan& plan) {
  stream.arrivals = parse_trace(read_text_file(*stream.trace, kLargestTraceMib), *stream.trace);
  const std::size_t all = stream.arrivals.size();
  const auto on_a_second = [](const Arrival& arrival) { return arrival.seconds == std::floor(arrival.seconds); };
  if (all > 10 && std::ranges::all_of(stream.arrivals, on_a_second)) {
    plan.warnings.push_back(*stream.trace + " has only whole seconds, so its requests come in bursts; " +
                            "a spreadsheet may have dropped the fractions");
  }
  for (Arrival& arrival : stream.arrivals) arrival.seconds /= stream.speed;
  const double last = stream.arrivals.back().seconds;
  std::erase_if(stream.arrivals, [&](const Arrival& arrival) { return arrival.seconds >= plan.window_seconds; });
  if (stream.arrivals.size() < all) {
    plan.warnings.push_back(text("the window holds {} of the {} requests of {}; --duration {:.0f}s would hold all",
                                 stream.arrivals.size(), all, *stream.trace, std::floor(last) + 1));
  }
  return last;
}

double parse_attainment(std::string_view spelling) {
  if (spelling.ends_with('%')) {
    const double percent = parse_positive(spelling.substr(0, spelling.size() - 1));
    if (percent <= 100) return percent / 100;
  }
  fail(Code::kInvalid, "{} is not a percentage up to 100%; write one like 99%", quote(spelling));
}

std::vector<unsigned> parse_concurrencies(const std::string& spelling) {
  std::set<unsigned> sorted;
  for (const std::string& part : split(spelling, ",")) sorted.insert(parse_whole(part, 1, kMostConcurrency));
  if (sorted.empty()) fail(Code::kInvalid, "the list is empty; write one like 1,2,4");
  return {sorted.begin(), sorted.end()};
}

}  // namespace

Plan plan_load(const Settings& flags) {
  Plan plan = start_plan(flags);
  if (const auto path = flags.string("plan")) {
    for (const Settings& settings : read_plan_file(*path, flags)) add_stream(plan, settings);
  } else {
    add_stream(plan, flags);
  }
  double needed_seconds = 0.001;
  double requests = 0;
  for (std::size_t position = 0; position < plan.streams.size(); ++position) {
    Stream& stream = plan.streams[position];
    if (!stream.rate && !stream.trace) fail(Code::kInvalid, "no load was given; pass --rate, --trace or --plan");
    if (stream.rate) draw_arrivals(stream, plan.window_seconds, random_of(plan, position).branch(0));
    needed_seconds = std::max(needed_seconds, stream.rate ? plan.window_seconds : replay_trace(stream, plan));
    check_count(requests += static_cast<double>(stream.arrivals.size()));
  }
  // Otherwise a short trace's rates would be divided by time in which nothing was offered.
  if (!flags.contains("duration")) plan.window_seconds = std::min(plan.window_seconds, needed_seconds);
  return plan;
}

Plan plan_sweep(const Settings& flags) {
  Plan plan = start_plan(flags);
  add_stream(plan, flags);
  flags.exclude("concurrency", {"maxConcurrency"});
  SweepPlan sweep;
  sweep.concurrencies = flags.read("concurrency", parse_concurrencies).value_or(sweep.concurrencies);
  sweep.max_concurrency = sweep.concurrencies.empty() ? flags.whole("maxConcurrency", 1, kMostConcurrency).value_or(256)
                                                      : sweep.concurrencies.back();
  sweep.attainment = flags.read("attainment", parse_attainment).value_or(0.99);
  sweep.usd_per_hour = flags.positive("price");
  plan.sweep = sweep;
  return plan;
}

}  // namespace tranche::bench
