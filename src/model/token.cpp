#include "model/token.h"

#include <openssl/crypto.h>
#include <unistd.h>

#include "base/account.h"
#include "model/codec.h"
#include "model/json_text.h"
#include "model/sha256.h"

namespace tranche::model {
namespace {

// It lets people and secret scanners tell what they have found.
constexpr std::string_view kPrefix = "tranche_";
constexpr std::size_t kIdDigits = 16;
constexpr std::size_t kSecretDigits = 64;

bool is_hex(std::string_view digits, std::size_t count) {
  return digits.size() == count && digits.find_first_not_of(kHexDigits) == std::string_view::npos;
}

std::string random_hex(std::size_t digits) {
  std::vector<unsigned char> bytes(digits / 2);
  if (getentropy(bytes.data(), bytes.size()) != 0) fail_errno("get", "random bytes");
  return hex(bytes);
}

// 256 random bits cannot be guessed, so a salt or a slow hash would add nothing.
std::string hash_of(std::string_view secret) { return sha256_hex(secret); }

Json spec_json(const TokenSpec& spec) {
  Members members{{"admin", spec.admin}, {"tenant", spec.tenant}, {"account", spec.account}};
  if (spec.monitor) members.emplace_back("monitor", true);
  return object(members);
}

Json token_json(const Token& token) {
  Members status{{"created", token.created}, {"createdBy", token.created_by}, {"revoked", token.revoked}};
  if (token.secret) status.emplace_back("token", *token.secret);
  return object({{"apiVersion", kApiVersion},
                 {"kind", "Token"},
                 {"metadata", object({{"name", token.id}})},
                 {"spec", spec_json(token.spec)},
                 {"status", object(status)}});
}

std::optional<std::string> string_if_any(const Field& parent, std::string_view key) {
  const auto field = parent.find(key);
  return field ? std::optional(field->string()) : std::nullopt;
}

}  // namespace

bool Token::matches(std::string_view presented) const {
  const std::string its_hash = hash_of(presented);
  return hash.size() == its_hash.size() && CRYPTO_memcmp(hash.data(), its_hash.data(), hash.size()) == 0;
}

Token mint_token(TokenSpec spec) {
  Token token{random_hex(kIdDigits), std::move(spec)};
  token.secret = text("{}{}_{}", kPrefix, token.id, random_hex(kSecretDigits));
  token.hash = hash_of(*token.secret);
  return token;
}

std::string_view bearer_token(std::string_view authorization) {
  constexpr std::string_view kScheme = "bearer ";
  return lower(authorization.substr(0, kScheme.size())) == kScheme ? trim(authorization.substr(kScheme.size())) : "";
}

std::optional<std::string> id_in_token(std::string_view secret) {
  if (!secret.starts_with(kPrefix)) return std::nullopt;
  secret.remove_prefix(kPrefix.size());
  if (secret.find('_') != kIdDigits || !is_hex(secret.substr(0, kIdDigits), kIdDigits) ||
      !is_hex(secret.substr(kIdDigits + 1), kSecretDigits)) {
    return std::nullopt;
  }
  return std::string(secret.substr(0, kIdDigits));
}

std::string parse_token_id(std::string_view spelling) {
  std::string id = id_in_token(spelling).value_or(std::string(spelling));
  if (!is_hex(id, kIdDigits)) {
    fail(Code::kInvalid, "that is not a token's id, which has {} hexadecimal digits; see `tranche token list`",
         kIdDigits);
  }
  return id;
}

std::string encode_token(const TokenSpec& spec) { return spec_json(spec).text; }
std::string encode_token(const Token& token) { return token_json(token).text; }
std::string encode_tokens(const std::vector<Token>& tokens) {
  return object({{"items", array(tokens, token_json)}}).text;
}

void read(const Field& field, TokenSpec& spec) {
  field.allow({"admin", "tenant", "account", "monitor"});
  if (const auto admin = field.find("admin")) spec.admin = admin->boolean();
  if (const auto tenant = field.find("tenant")) spec.tenant = tenant->parse(parse_name);
  if (const auto account = field.find("account")) spec.account = account->parse(parse_account_name);
  if (const auto monitor = field.find("monitor")) spec.monitor = monitor->boolean();
  if (spec.monitor && (spec.admin || spec.tenant || spec.account)) field.reject("a monitor's token takes nothing else");
  if (!spec.monitor && spec.admin == spec.tenant.has_value())
    field.reject("a token is either a tenant's or an admin's; give one");
}

void read(const Field& field, Token& token) {
  const Field spec = field["spec"];
  const Field status = field["status"];
  token = {.id = field["metadata"]["name"].string(),
           .spec = {spec["admin"].boolean(), string_if_any(spec, "tenant"), string_if_any(spec, "account"),
                    spec.find("monitor").has_value()},
           .created = status["created"].string(),
           .created_by = status["createdBy"].string(),
           .revoked = string_if_any(status, "revoked"),
           .secret = string_if_any(status, "token")};
}

}  // namespace tranche::model
