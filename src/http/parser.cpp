#include "http/parser.h"

#include <utility>

#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

namespace tranche::http {
namespace {

namespace beast = boost::beast::http;

// Unlike Beast's string_body, it sets nothing aside for a length that has only been announced.
struct GrowingBody {
  using value_type = std::string;

  struct reader : beast::string_body::reader {
    using beast::string_body::reader::reader;
    static void init(const boost::optional<std::uint64_t>&, boost::system::error_code& failure) { failure = {}; }
  };
};

template <bool kIsRequest>
class BeastParser final : public Parser {
 public:
  BeastParser(std::uint32_t largest_header_bytes, std::uint64_t largest_body_bytes)
      : largest_header_bytes_(largest_header_bytes), largest_body_bytes_(largest_body_bytes) {
    begin_message();
  }

  Fault put(std::string_view bytes) override {
    const bool copied = !unparsed_.empty();
    if (copied) bytes = unparsed_.append(bytes);
    // Beast asserts that a last chunk which it is shown again has all five bytes, though it may have come in pieces.
    if (copied && head_ && parser_->chunked() && bytes.size() < kLastChunk.size()) return Fault::kNone;
    std::size_t used = 0;
    boost::system::error_code failure;
    while (!failure && used < bytes.size() && !parser_->is_done()) {
      used += parser_->put(boost::asio::buffer(bytes.data() + used, bytes.size() - used), failure);
      if (failure || head_ || !parser_->is_header_done()) continue;
      Head head = read_head();  // now, because Beast later adds the trailers to the same fields
      // A server may send any number of these unasked, such as 103 Early Hints, before its answer. None follows 101.
      if (head.status / 100 == 1 && head.status != 101) {
        begin_message();
        continue;
      }
      head_ = std::move(head);
      parser_->eager(true);
    }
    copied ? unparsed_.erase(0, used) : unparsed_.assign(bytes.substr(used));
    if (failure == beast::error::body_limit) return Fault::kBodyTooLarge;
    if (failure == beast::error::header_limit) return Fault::kHeaderTooLarge;
    if (failure && failure != beast::error::need_more) return Fault::kMalformed;
    // Beast sets no limit to a chunk's own header, or to the trailers.
    return !parser_->is_done() && unparsed_.size() > largest_header_bytes_ ? Fault::kHeaderTooLarge : Fault::kNone;
  }

  void put_end() override {
    boost::system::error_code cut_short;
    if (head_) parser_->put_eof(cut_short);
  }

  const std::optional<Head>& head() const override { return head_; }
  bool done() const override { return parser_->is_done(); }
  bool reusable() const override { return parser_->keep_alive() && unparsed_.empty(); }
  std::string take_body() override { return std::exchange(parser_->get().body(), {}); }

 private:
  void begin_message() {
    parser_ = std::make_unique<beast::parser<kIsRequest, GrowingBody>>();
    parser_->header_limit(largest_header_bytes_);
    parser_->body_limit(largest_body_bytes_);
  }

  Head read_head() const {
    const auto& message = parser_->get();
    Head head{.http_1_1 = message.version() >= 11, .ends_with_connection = parser_->need_eof()};
    if constexpr (kIsRequest) {
      head.method = std::string(message.method_string());
      head.target = std::string(message.target());
    } else {
      head.status = static_cast<int>(message.result_int());
    }
    for (const auto& field : message) {
      const auto [entry, fresh] = head.headers.try_emplace(std::string(field.name_string()));
      entry->second.append(fresh ? "" : ", ").append(std::string(field.value()));
    }
    return head;
  }

  std::uint32_t largest_header_bytes_;
  std::uint64_t largest_body_bytes_;
  std::unique_ptr<beast::parser<kIsRequest, GrowingBody>> parser_;
  std::string unparsed_;
  std::optional<Head> head_;
};

}  // namespace

std::unique_ptr<Parser> Parser::for_request(std::uint32_t largest_header_bytes, std::uint64_t largest_body_bytes) {
  return std::make_unique<BeastParser<true>>(largest_header_bytes, largest_body_bytes);
}

std::unique_ptr<Parser> Parser::for_response() { return std::make_unique<BeastParser<false>>(64 << 10, UINT64_MAX); }

std::string reason_phrase(int status) { return std::string(beast::obsolete_reason(beast::int_to_status(status))); }

}  // namespace tranche::http
