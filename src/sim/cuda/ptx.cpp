#include "sim/cuda/ptx.h"

#include <algorithm>
#include <cctype>

#include "sim/cuda/driver.h"

namespace tranche::sim {
namespace {

// Words and single marks. An instruction such as ld.global.u64 is one word, and so is never taken for a directive.
class Tokens {
 public:
  explicit Tokens(std::string_view text) : rest_(text) { next(); }

  std::string_view peek() const { return current_; }
  bool accept(std::string_view token) { return current_ == token && (next(), true); }

  std::string_view next() {
    skip_space();
    const auto in_word = [](unsigned char c) {
      return std::isalnum(c) != 0 || c == '_' || c == '.' || c == '$' || c == '%';
    };
    const size_t word = std::find_if_not(rest_.begin(), rest_.end(), in_word) - rest_.begin();
    const std::string_view token = rest_.substr(0, std::max<size_t>(word, 1));
    rest_.remove_prefix(token.size());
    return std::exchange(current_, token);
  }

  size_t number() {
    const long long value = whole_number(next());
    require(value > 0, CUDA_ERROR_INVALID_PTX);
    return value;
  }

 private:
  void skip_space() {
    for (;;) {
      rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
      if (!rest_.starts_with("//") && !rest_.starts_with("/*")) return;
      const std::string_view closer = rest_[1] == '/' ? "\n" : "*/";
      const size_t end = rest_.find(closer, 2);
      rest_.remove_prefix(end == std::string_view::npos ? rest_.size() : end + closer.size());
    }
  }

  std::string_view rest_, current_;
};

struct Declaration {
  std::string name;
  size_t bytes = 0;
  size_t alignment = 0;
};

// Reads what follows .param or .global, as in ".align 8 .b8 table[4][256]".
Declaration read_declaration(Tokens& tokens) {
  Declaration declared;
  bool pointer = false;
  while (tokens.peek().starts_with('.')) {
    const std::string_view word = tokens.next();
    const long long bits = word.size() > 2 ? whole_number(word.substr(2)) : -1;
    pointer = pointer || word == ".ptr";
    if (bits >= 8) declared.bytes = bits / 8;
    if (word == ".align") {
      // After .ptr, the alignment is that of what is pointed to.
      const size_t alignment = tokens.number();
      if (!pointer) declared.alignment = alignment;
    }
  }
  require(declared.bytes != 0, CUDA_ERROR_INVALID_PTX);
  if (declared.alignment == 0) declared.alignment = declared.bytes;
  declared.name = tokens.next();
  while (tokens.accept("[")) {
    declared.bytes = product(declared.bytes, tokens.number());
    require(tokens.accept("]"), CUDA_ERROR_INVALID_PTX);
  }
  return declared;
}

Signature read_signature(Tokens& tokens) {
  Signature signature;
  if (!tokens.accept("(")) return signature;
  while (tokens.accept(".param")) {
    const Declaration parameter = read_declaration(tokens);
    signature.parameters.push_back({round_up(signature.bytes, parameter.alignment), parameter.bytes});
    signature.bytes = signature.parameters.back().offset + parameter.bytes;
    tokens.accept(",");
  }
  require(tokens.accept(")"), CUDA_ERROR_INVALID_PTX);
  return signature;
}

}  // namespace

Image parse_ptx(std::string_view text) {
  Tokens tokens(text);
  require(tokens.accept(".version"), CUDA_ERROR_INVALID_IMAGE);
  Image image;
  while (!tokens.peek().empty()) {
    const std::string_view word = tokens.next();
    if (word == ".entry") {
      const std::string name(tokens.next());
      image.kernels[name] = read_signature(tokens);
    } else if (word == ".global") {
      const Declaration variable = read_declaration(tokens);
      image.variable_bytes[variable.name] = variable.bytes;
    }
  }
  return image;
}

}  // namespace tranche::sim
