#include "model/gpu.h"

#include <algorithm>

#include "base/text.h"

namespace tranche::model {

bool selects(std::string_view selector, const Gpu& gpu) {
  // A longer number is a model, such as 4090.
  if (const auto index = parse_integer<unsigned>(selector); index && selector.size() <= 2) return *index == gpu.index;
  const std::string wanted = lower(selector);
  if (wanted.starts_with("gpu-")) return lower(gpu.uuid).starts_with(wanted);
  // By whole words, so that L4 is not an L40.
  const auto parts = split(wanted, " -");
  const auto name = split(lower(gpu.model), " -");
  return !parts.empty() && std::ranges::all_of(parts, [&](const std::string& part) {
    return std::ranges::find(name, part) != name.end();
  });
}

}  // namespace tranche::model
