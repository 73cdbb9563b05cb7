// Text as people save it: in UTF-8, or in UTF-16 with a byte order mark.
#pragma once

#include <iconv.h>

#include <memory>
#include <string>
#include <string_view>

namespace tranche {

// Turns the pieces of one file into UTF-8.
class TextDecoder {
 public:
  // `start` is at least the file's first two bytes, if it has them. `name` is for errors.
  TextDecoder(std::string_view start, std::string name);

  // Moves all of `raw` to the end of `decoded`, but for the start of a letter that the next piece completes.
  void decode(std::string& raw, std::string& decoded);

 private:
  std::string name_;
  std::unique_ptr<void, int (*)(iconv_t)> converter_{nullptr, iconv_close};
};

// All of a file that a user names, as UTF-8 with no byte order mark.
std::string read_text_file(const std::string& path, std::size_t most_mib);

}  // namespace tranche
