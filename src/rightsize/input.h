// A file of any size, read once from start to end as UTF-8.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/file.h"
#include "base/text_file.h"

namespace tranche::rightsize {

class Input {
 public:
  // "-" is standard input. UTF-16 must have a byte order mark.
  explicit Input(const std::string& path);

  const std::string& name() const { return name_; }  // safe to print
  double modified_seconds() const { return modified_seconds_; }

  // What has been read ahead, which at first is the start of the file.
  std::string_view peek() const { return std::string_view(buffer_).substr(taken_); }

  // Each lasts until the next call. A piece is empty at the end, and a line has no line end.
  std::string_view piece();
  std::optional<std::string_view> line();
  std::uint64_t line_number() const { return line_number_; }

 private:
  bool read_more();

  std::string name_;
  Fd fd_;
  double modified_seconds_ = 0;
  std::optional<TextDecoder> decoder_;
  std::string raw_;  // not yet decoded
  std::string buffer_;
  std::size_t taken_ = 0;
  bool after_return_ = false;
  std::uint64_t line_number_ = 0;
};

// As it is if that is safe in a terminal, and otherwise quoted.
std::string printable(std::string_view name);

}  // namespace tranche::rightsize
