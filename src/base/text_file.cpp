#include "base/text_file.h"

#include "base/error.h"
#include "base/file.h"
#include "base/units.h"

namespace tranche {
namespace {

[[noreturn]] void fail_as_utf16(const std::string& name) {
  fail(Code::kInvalid, "{} cannot be read as UTF-16; save it as UTF-8", name);
}

}  // namespace

TextDecoder::TextDecoder(std::string_view start, std::string name) : name_(std::move(name)) {
  if (!start.starts_with("\xff\xfe") && !start.starts_with("\xfe\xff")) return;
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (converter == reinterpret_cast<iconv_t>(-1))
    fail(Code::kInvalid, "{} is UTF-16, which this system cannot convert; save it as UTF-8", name_);
  converter_.reset(converter);
}

void TextDecoder::decode(std::string& raw, std::string& decoded) {
  if (!converter_) {
    if (decoded.empty()) return decoded.swap(raw);
    decoded += raw;
    return raw.clear();
  }
  std::size_t left = raw.size(), room = left / 2 * 3;
  decoded.resize(decoded.size() + room);
  char* from = raw.data();
  char* to = decoded.data() + decoded.size() - room;
  if (iconv(converter_.get(), &from, &left, &to, &room) == static_cast<std::size_t>(-1) && errno == EILSEQ)
    fail_as_utf16(name_);
  decoded.resize(decoded.size() - room);
  raw.erase(0, raw.size() - left);
}

std::string read_text_file(const std::string& path, std::size_t most_mib) {
  std::optional<std::string> raw = read_file(path, most_mib * kMiB + 1);
  if (!raw) fail(Code::kInvalid, "cannot read {}: {}", path, errno_text());
  if (raw->size() > most_mib * kMiB) fail(Code::kInvalid, "{} is over the limit of {} MiB", path, most_mib);
  std::string content;
  TextDecoder(*raw, path).decode(*raw, content);
  if (!raw->empty()) fail_as_utf16(path);
  while (content.starts_with(kByteOrderMark)) content.erase(0, kByteOrderMark.size());
  if (content.find('\0') != std::string::npos)
    fail(Code::kInvalid, "{} is not UTF-8 text; unpack it if it is compressed, or save it as UTF-8 text", path);
  return content;
}

}  // namespace tranche
