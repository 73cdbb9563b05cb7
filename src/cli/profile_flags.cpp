#include "cli/profile_flags.h"

#include <sys/stat.h>

#include <algorithm>

#include "bench/files.h"
#include "cli/flags.h"
#include "model/names.h"
#include "profile/profile.h"

namespace tranche::cli {
namespace {

Share parse_part(std::string_view spelling) {
  const Share share = parse_share(spelling);
  if (share > kWholeShare) fail(Code::kInvalid, "{} is over 100%", spell(share));
  return share;
}

std::vector<unsigned> parse_sizes(std::string_view spelling) {
  constexpr std::size_t kMostSizes = 20;  // a process builds only so many exact fences
  std::vector<unsigned> sizes;
  for (const std::string& word : split(spelling, ", ")) sizes.push_back(parse_integer<unsigned>(word).value_or(0));
  if (sizes.empty() || sizes.size() > kMostSizes || std::ranges::count(sizes, 0U) > 0) {
    fail(Code::kInvalid, "{} is not a list of 1 to {} numbers of SMs, like 16,32,64", quote(spelling), kMostSizes);
  }
  return sizes;
}

unsigned parse_rounds(std::string_view spelling) {
  constexpr unsigned kMostRounds = 100;
  const unsigned rounds = parse_integer<unsigned>(spelling).value_or(0);
  if (rounds < 1 || rounds > kMostRounds) {
    fail(Code::kInvalid, "{} is not a whole number from 1 to {}", quote(spelling), kMostRounds);
  }
  return rounds;
}

// GPM gives no reading over less.
double parse_dwell(std::string_view spelling) {
  const Duration dwell = parse_duration(spelling);
  if (dwell < 100ms || dwell > 1min) fail(Code::kInvalid, "{} is not from 100ms to 1m", quote(spelling));
  return std::chrono::duration<double>(dwell).count();
}

// Now, and not once the measuring is over.
std::string check_destination(const std::string& path) {
  struct stat status {};
  if (path.empty() || path == "-" || (stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode))) {
    fail(Code::kInvalid, "{} is not a file; for standard output, use -o json", quote(path));
  }
  bench::check_outputs({path}, {});
  return path;
}

}  // namespace

ProfileOptions read_profile_flags(const ProfileFlags& flags) {
  ProfileOptions options{.stop = flags.stop};
  read_flag("-o", flags.output, options.format, [](const std::string& spelling) {
    return static_cast<ProfileOptions::Format>(model::index_of_word(spelling, {"table", "json", "none"}));
  });
  read_flag("--out", flags.out, options.out, check_destination);
  read_flag("--keep", flags.keep, options.keep, parse_part);
  read_flag("--sms", flags.sms, options.plan.sizes, parse_sizes);
  read_flag("--rounds", flags.rounds, options.plan.rounds, parse_rounds);
  read_flag("--dwell", flags.dwell, options.plan.dwell, parse_dwell);
  read_flag("--tolerance", flags.tolerance, options.plan.tolerance,
            [](const std::string& spelling) { return profile::fraction(parse_part(spelling)); });
  return options;
}

}  // namespace tranche::cli
