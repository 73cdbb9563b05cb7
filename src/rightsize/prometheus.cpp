#include "rightsize/prometheus.h"

#include <openssl/evp.h>

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "base/units.h"
#include "http/trip.h"
#include "model/document.h"
#include "rightsize/query_result.h"

namespace tranche::rightsize {
namespace {

constexpr std::int64_t kStepsInPage = 288;
constexpr std::size_t kLongestComplaint = 4096;  // a proxy's page may have any word further on
constexpr Duration kFirstPause = 250ms, kLongestPause = 1min;

// Prometheus's own message, or else the start of what a proxy said.
std::string complaint_in(const http::Trip& trip) {
  try {
    return model::Document::from_json(trip.body, "").root()["error"].string();
  } catch (const Error&) {
    return std::string(trim(trip.body));
  }
}

// Whether a shorter page may do. These are the statuses of the limits on samples and on time.
bool asked_too_much(const http::Trip& trip) {
  const int status = trip.head.status;
  if (trip.timed_out || status == 413 || status == 422 || status == 504) return true;
  return status == 503 && trip.body.find("time") < kLongestComplaint;
}

bool may_pass(const http::Trip& trip) {
  const int status = trip.head.status;
  return !trip.failure.empty() || status == 408 || status == 429 || status >= 500;
}

class Pager {
 public:
  Pager(const Prometheus& source, Collector& collector)
      : source_(source), collector_(collector), origin_(loop_, source.url, source.ca_file) {}

  // Each value stands for the step before it, so no peak falls between two.
  void read(const Metric& metric, const char* function, const char* matcher = nullptr) {
    std::vector<std::string> matchers = source_.matchers;
    if (matcher != nullptr) matchers.emplace_back(matcher);
    const std::string selector = text("{}{}", metric.name, matchers.empty() ? "" : "{" + join(matchers, ",") + "}");
    const std::int64_t step = source_.step_seconds();
    const std::int64_t end = (source_.end_seconds + step - 1) / step * step;
    for (std::int64_t left = (source_.window_seconds + step - 1) / step; left > 0;) {
      const std::int64_t steps = std::min(left, steps_in_page_), from = end - left * step;
      // Free memory only tells the card's size, so one value a page is enough.
      const std::int64_t each = &metric == &kFbFree ? steps * step : step;
      const std::string target =
          text("{}/api/v1/query_range?query={}&start={}&end={}&step={}", source_.url.path,
               http::escape(text("{}({}[{}s])", function, selector, each)), from + each, from + steps * step, each);
      if (read_page(target, metric, each, steps > 1)) {
        left -= steps;
      } else {
        steps_in_page_ = std::max<std::int64_t>(steps / 4, 1);
      }
    }
  }

 private:
  // False if it should be asked for in smaller pages. Reading a part twice changes no peak and no mean.
  bool read_page(const std::string& target, const Metric& metric, std::int64_t each, bool can_shrink) {
    const std::uint64_t dropped = collector_.dropped;
    for (unsigned tries = 1;; ++tries) {
      QueryResultReader reader(
          collector_, {"the reply of " + source_.url.spelling(), source_.group_by, &metric, static_cast<double>(each)});
      http::Trip trip;
      try {
        trip = http::make_trip(loop_, origin_, {"GET", target, "", source_.headers}, source_.timeout,
                               [&](std::string_view part) { reader.put(part); });
        if (trip.failure.empty() && trip.head.status == 200) {
          reader.finish();
          return true;
        }
      } catch (const Error& error) {
        fail(Code::kUnavailable, "{}; check that --prometheus names Prometheus's API, and not a login page",
             error.what());
      }
      collector_.dropped = dropped;
      if (can_shrink && asked_too_much(trip)) return false;
      if (!may_pass(trip) || tries > source_.retries) give_up(trip, tries);
      const auto asked = parse_integer<std::uint32_t>(http::find_value(trip.head.headers, "Retry-After").value_or(""));
      std::this_thread::sleep_for(
          std::min(asked ? Duration(*asked * 1s) : kFirstPause * (1 << std::min(tries - 1, 10U)), kLongestPause));
    }
  }

  [[noreturn]] void give_up(const http::Trip& trip, unsigned tries) const {
    const int status = trip.head.status;
    std::string cause =
        trip.failure.empty() ? text("HTTP {}: {}", status, quote(without_secrets(complaint_in(trip)))) : trip.failure;
    const char* way_out = "check --prometheus, which is the address before /api/v1";
    if (status == 401 || status == 403) way_out = "check --token-file, or --user and --password-file";
    if (asked_too_much(trip) || status == 429) way_out = "ask for fewer GPUs with --match, or try later";
    if (cause.find("certificate") != std::string::npos)
      way_out = "check the host's name, or name its authority with --ca-file";
    if (status / 100 == 3) {
      const std::string place = http::find_value(trip.head.headers, "Location").value_or("");
      cause = text("it redirects to {}", quote(place.substr(0, place.find('?'))));
      way_out = "credentials are not sent on, so give --prometheus the final address";
    }
    fail(Code::kUnavailable, "cannot query {}{}: {}; {}", source_.url.spelling(),
         tries > 1 ? text(" in {} tries", tries) : "", cause, way_out);
  }

  // A proxy may repeat the request's headers in its complaint.
  std::string without_secrets(std::string message) const {
    constexpr std::size_t kShortestSecret = 6;
    constexpr std::string_view kHidden = "[...]";
    for (const auto& [name, value] : source_.headers) {
      const std::string secret = value.substr(value.rfind(' ') + 1);
      if (secret.size() < kShortestSecret) continue;
      for (std::size_t at = 0; (at = message.find(secret, at)) != std::string::npos;)
        message.replace(at, secret.size(), kHidden);
    }
    return message;
  }

  const Prometheus& source_;
  Collector& collector_;
  http::Loop loop_;
  http::Origin origin_;
  std::int64_t steps_in_page_ = kStepsInPage;
};

}  // namespace

std::string parse_matcher(std::string_view spelling) {
  const std::string_view name = spelling.substr(0, spelling.find('='));
  const auto in_name = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
  if (name.empty() || name == spelling || !std::ranges::all_of(name, in_name) ||
      std::isdigit(static_cast<unsigned char>(name.front())) != 0) {
    fail(Code::kInvalid, "{} is not a label and its value; write one like cluster=west", quote(spelling));
  }
  // Every JSON string that this makes is also one of PromQL's.
  return text("{}={}", name, model::json_string(std::string(spelling.substr(name.size() + 1))));
}

std::string basic_authorization(const std::string& user, const std::string& password) {
  const std::string plain = user + ":" + password;
  std::string encoded((plain.size() + 2) / 3 * 4 + 1, '\0');
  encoded.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(encoded.data()),
                                 reinterpret_cast<const unsigned char*>(plain.data()), static_cast<int>(plain.size())));
  return "Basic " + encoded;
}

void read_prometheus(const Prometheus& source, Collector& collector) {
  Pager pager(source, collector);
  pager.read(kFbUsed, "max_over_time");
  pager.read(kGpuUtil, "avg_over_time");
  // Some exporters report nothing but profiling fields for a MIG instance, so those are always asked for.
  pager.read(kEngineActive, "avg_over_time", collector.lacks(Quantity::kCompute) ? nullptr : R"(GPU_I_ID!="")");
  if (collector.lacks(Quantity::kCompute)) pager.read(kSmActive, "avg_over_time");
  if (collector.size() == 0) return;
  pager.read(kDramActive, "avg_over_time");
  if (collector.lacks(Quantity::kBandwidth)) pager.read(kMemCopyUtil, "avg_over_time");
  pager.read(kFbFree, "min_over_time");
}

}  // namespace tranche::rightsize
