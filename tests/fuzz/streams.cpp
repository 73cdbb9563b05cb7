// What arrives over HTTP: messages, OpenAI's requests and replies, and Server-Sent Events.
#include "bench/json.h"
#include "client/event_reader.h"
#include "http/parser.h"
#include "openai/reply.h"
#include "openai/request.h"
#include "target.h"

namespace tranche::fuzz {
namespace {

constexpr std::uint64_t kLargestBodyBytes = 64;

// A fault may be noticed at different bytes, so it is only a refusal.
std::string read_http(const Pieces& pieces, http::Parser& parser) {
  std::string body;
  for (const std::string& piece : pieces) {
    if (parser.put(piece) != http::Fault::kNone) fail(Code::kInvalid, "a fault");
    body += parser.take_body();
  }
  const bool reusable = parser.done() && parser.reusable();
  parser.put_end();
  if (!parser.done()) fail(Code::kInvalid, "cut short");
  const http::Head& head = parser.head().value();
  require(head.method.empty() || body.size() <= kLargestBodyBytes, "a request's body is within its limit");
  require((head.method + head.target).find_first_of(" \r\n") == std::string::npos, "a request's line can be passed on");
  return text("{} {} {} {}\n{}{}", head.method, head.target, head.status, reusable, spell_headers(head.headers), body);
}

void check_http(const std::string& input) {
  require_same_in_any_pieces(
      input, input.starts_with("HTTP/")
                 ? +[](const Pieces& pieces) { return read_http(pieces, *http::Parser::for_response()); }
                 : +[](const Pieces& pieces) {
                     return read_http(pieces, *http::Parser::for_request(64 << 10, kLargestBodyBytes));
                   });
}

void check_openai_request(const std::string& input) {
  const openai::Ask ask = openai::read_ask(input);
  require(!ask.model.empty() && ask.choices >= 1 && ask.choices <= 128, "a request has a model and some choices");
  require(ask.prompt_tokens <= input.size(), "a prompt has no more tokens than bytes");
  require(ask.most_output_tokens.value_or(0) <= UINT32_MAX / 128, "its cost cannot overflow");
}

std::string read_openai_stream(const Pieces& pieces) {
  openai::EventReader reader;
  std::string passed;
  std::size_t taken = 0;
  for (const std::string& piece : pieces) {
    const std::string_view events = reader.put(piece);
    require(events.empty() || events.ends_with('\n'), "only whole events are passed on");
    passed += events;
    taken += piece.size();
    require(passed.size() + reader.held_bytes() == taken, "each byte is passed on or held");
  }
  const std::size_t whole = passed.size();
  passed += reader.put_end();
  require_same(passed, join(pieces, ""), "the client gets the engine's bytes");
  const openai::Tally& tally = reader.tally();
  require(tally.pieces <= passed.size() && (tally.finished || !tally.closed), "the tally makes sense");
  return text("{} {} {} {} {} {} {}", whole, tally.pieces, tally.prompt_tokens.value_or(0), tally.tokens(),
              tally.finished, tally.closed, tally.failed);
}

void check_openai_reply(const std::string& input) {
  // With no terminator, so that the sanitizer sees a read of one byte too many.
  const std::vector<char> bytes(input.begin(), input.end());
  openai::Tally tally;
  count({bytes.data(), bytes.size()}, tally);
  require(tally.pieces <= 1 && tally.tokens() <= UINT32_MAX, "one object is one piece, and its counts can be summed");
  require(surely([&] { return bench::first_model_in(input); }).size() <= input.size(), "a model is from the listing");
  surely([&] { return bench::error_message_in(input); });
}

std::string read_daemon_events(const Pieces& pieces) {
  client::EventReader reader;
  std::string account;
  for (const std::string& piece : pieces) {
    for (const client::ServerEvent& event : reader.put(piece)) {
      require(!event.data.empty() && event.id.find('\n') == std::string::npos, "an event has data, and a one-line id");
      account += text("{}\n{}\n{}\n", event.type, event.id, event.data);
    }
  }
  return account;
}

}  // namespace

Targets stream_targets() {
  return {
      {"http",
       check_http,
       {"POST /v1/completions HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\nX: 1\r\nx: 2\r\n\r\n{}",
        "PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2;a=b\r\nab\r\n0\r\nLate: 1\r\n\r\n",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n0\r\n\r\n", "HTTP/1.0 404 No\r\n\r\ngone"}},
      {"openai_request",
       check_openai_request,
       {R"({"model": "a", "stream": true, "n": 2, "max_tokens": 16, "prompt": [1, 2]})",
        R"({"model": "a", "messages": [{"content": [{"text": "hi\u00e9"}, {"url": "data:x"}, {"data": "y"}]}]})"}},
      {"openai_reply",
       check_openai_reply,
       {R"({"choices": [{"text": "a\"b", "finish_reason": "stop"}], "usage": {"prompt_tokens": 3, "output_tokens": 1}})",
        R"({"data": [{"id": "a"}]})", R"({"error": {"message": "no"}})"}},
      {"openai_stream",
       [](const std::string& input) { require_same_in_any_pieces(input, read_openai_stream); },
       {"data: {\"choices\": [{\"delta\": {\"content\": \"a\"}}]}\n\n: ping\r\n\r\ndata: [DONE]\n\n",
        "event: x\ndata:{\"type\": \"response.completed\", \"response\": {\"usage\": {\"input_tokens\": 4}}}"}},
      {"daemon_events",
       [](const std::string& input) { require_same_in_any_pieces(input, read_daemon_events); },
       {"id: 7\ndata: {}\n\n: alive\n\nevent: gap\ndata: 1\n\n"}}};
}

}  // namespace tranche::fuzz
