#include "model/sha256.h"

// The plain SHA-256 functions link a few kilobytes. Their EVP successors link, and start, all of OpenSSL's providers.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>

#include <array>

namespace tranche::model {

std::string hex(std::span<const unsigned char> bytes) {
  std::string digits;
  for (const unsigned char byte : bytes) digits.append({kHexDigits[byte >> 4U], kHexDigits[byte & 15U]});
  return digits;
}

std::string sha256_hex(std::string_view content) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256_CTX context;
  SHA256_Init(&context);
  SHA256_Update(&context, content.data(), content.size());
  SHA256_Final(digest.data(), &context);
  return hex(digest);
}

}  // namespace tranche::model
