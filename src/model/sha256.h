#pragma once

#include <span>
#include <string>
#include <string_view>

namespace tranche::model {

inline constexpr std::string_view kHexDigits = "0123456789abcdef";

std::string hex(std::span<const unsigned char> bytes);
std::string sha256_hex(std::string_view content);

}  // namespace tranche::model
