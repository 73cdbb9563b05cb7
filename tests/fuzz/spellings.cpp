// Single values, as people type them in flags and files.
#include <cmath>

#include "base/account.h"
#include "base/units.h"
#include "base/url.h"
#include "bench/settings.h"
#include "http/message.h"
#include "http/tcp.h"
#include "model/audit.h"
#include "model/history.h"
#include "model/partition.h"
#include "model/token.h"
#include "model/usage.h"
#include "policy/selection.h"
#include "rightsize/prometheus.h"
#include "target.h"

namespace tranche::fuzz {
namespace {

void check_size(const std::string& input) {
  const Size size = parse_size(input);
  require(surely([&] { return parse_size(spell(size)); }) == size, "a size's spelling reads as that size");
  if (const auto* bytes = std::get_if<std::uint64_t>(&size)) {
    require(*bytes >= kMiB && *bytes <= kGiB * kMiB, "a size is from 1Mi to 1Pi");
  } else {
    require(std::get<Share>(size) > Share{}, "a share is above zero");
  }
}

void check_duration(const std::string& input) {
  const Duration duration = parse_duration(input);
  require(duration >= 0ms && duration <= 24h * 365, "a duration is from nothing to a year");
  require(surely([&] { return parse_duration(spell(duration)); }) == duration, "a duration's spelling reads as it");
}

void check_url(const std::string& input) {
  const Url url = parse_url(input);
  require(url.port != 0 && !url.host.empty() && !url.path.ends_with('/'), "a URL has a host, a port and a bare path");
  require(url.spelling().find_first_of(" \r\n") == std::string::npos, "a URL cannot break a request's line");
  require(surely([&] { return parse_url(url.spelling()); }) == url, "a URL's spelling reads as that URL");
}

void check_request_target(const std::string& input) {
  if (input.find('\0') == std::string::npos) {
    const std::string escaped = http::escape(input);
    const http::Target made = surely([&] { return http::Target(text("/a{0}?key={0}", escaped)); });
    require(made.segments == std::vector{"a" + input} && made.query.at("key") == input, "escaped text arrives whole");
  }
  for (const std::string& segment : http::Target(input).segments) {
    require(!segment.empty(), "no segment is empty");
    require(segment.find('\0') == std::string::npos || input.find('\0') != std::string::npos, "no escape gives a NUL");
  }
}

void check_selector(const std::string& input) {
  std::vector<policy::Card> cards;
  for (unsigned index = 0; index < 3; ++index) cards.push_back({{index, text("GPU-{}abc", index), "NVIDIA H100"}});
  const std::size_t gap = input.find('|');
  model::PartitionSpec spec;
  spec.gpu_select = input.substr(0, gap);
  if (gap != std::string::npos) spec.visible_gpus = input.substr(gap + 1);
  const std::vector<const policy::Card*> chosen = policy::select_cards(spec, cards);
  require(!chosen.empty() && std::set(chosen.begin(), chosen.end()).size() == chosen.size(),
          "a selection has some cards, and each once");
}

// The first letter chooses among the parsers that are too small for a target each.
void check_word(const std::string& input) {
  const std::string word = input.substr(std::min<std::size_t>(input.size(), 1));
  const auto is_plain = [](const std::string& name) {
    return !name.empty() && name.find_first_of(std::string_view("/= \n\0", 5)) == std::string::npos;
  };
  switch (input[0]) {
    case 'n':
      return require(is_plain(model::parse_name(word)) && word.size() <= 63, "a name is short and plain");
    case 'v':
      return require(is_plain(model::parse_variable_name(word)), "a variable's name is plain");
    case 'u':
      return require(is_plain(parse_account_name(word)), "an account's name is plain");
    case 't':
      return require(is_plain(model::parse_token_id(word)), "a token's id is plain");
    case 'm': {
      const model::MigName name = model::parse_mig_name(word);
      return require(surely([&] { return model::parse_mig_name(name.spelling()); }) == name, "a profile reads back");
    }
    case 'a': {
      const std::string anchor = spell_anchor(model::parse_anchor(word));
      return require_same(anchor, surely([&] { return spell_anchor(model::parse_anchor(anchor)); }), "it reads back");
    }
    case 'h': {
      const std::string place = spell_host_port(http::parse_host_port(word));
      return require_same(place, surely([&] { return spell_host_port(http::parse_host_port(place)); }),
                          "it reads back");
    }
    case 'd': {
      const model::DailyWindow window = model::parse_daily_window(word);
      return require(window.holds(window.from) && window.from <= 24h && window.to <= 24h, "a window is within a day");
    }
    case '$': {
      const double price = model::parse_hourly_price(word);
      return require(std::isfinite(price) && price >= 0, "a price is a number, and not negative");
    }
    case '+':
      return require(std::isnormal(bench::parse_positive(word)), "a rate can be divided by");
    case '=': {
      const std::string matcher = rightsize::parse_matcher(word);
      const std::string value = matcher.substr(matcher.find('=') + 1);
      return require(surely([&] { return model::Document::from_json(value, "it").root().is_scalar(); }),
                     "a label's value stays one string of the query");
    }
    default:
      fail(Code::kInvalid, "no parser has that letter");
  }
}

}  // namespace

Targets spelling_targets() {
  return {{"size", check_size, {"18Gi", "1.5 GiB", "+500M", "4g", "2e9", "12.5%"}},
          {"duration", check_duration, {"500ms", "1.5s", "5m", "2h", "7d"}},
          {"url", check_url, {"http://10.0.0.5:8000", "HTTPS://[::1]:8443/v1/", "http://a-b.example/x"}},
          {"request_target", check_request_target, {"/api/v1/partitions/a%20b?window=5m&tail"}},
          {"selector", check_selector, {"0", "h100|2,GPU-1", "GPU-1abc|1,2"}},
          {"word",
           check_word,
           {"nchat-1", "vHF_HOME", "ualice", "t0123456789abcdef", "m1c.3g.40gb", "m1g.10gb+me",
            "a7:" + std::string(64, 'c'), "h[::1]:8470", "d22:00-06:00", "$$6.88", "+0.5", "=cluster=west"}}};
}

}  // namespace tranche::fuzz
