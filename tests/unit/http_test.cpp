#include <gtest/gtest.h>

#include "http/parser.h"

namespace tranche::http {
namespace {

TEST(Parser, PassesOverInterimResponses) {
  const std::string_view bytes =
      "HTTP/1.1 100 Continue\r\n\r\n"
      "HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n"
      "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi";
  for (std::size_t cut = 1; cut < bytes.size(); ++cut) {
    const auto parser = Parser::for_response();
    ASSERT_EQ(parser->put(bytes.substr(0, cut)), Fault::kNone) << cut;
    // Or the connection would go to the next request, with this one's answer still to come.
    ASSERT_FALSE(parser->done()) << cut;
    ASSERT_EQ(parser->put(bytes.substr(cut)), Fault::kNone) << cut;
    ASSERT_TRUE(parser->done() && parser->reusable()) << cut;
    EXPECT_EQ(parser->head().value().status, 200);
    EXPECT_FALSE(parser->head().value().headers.contains("Link"));
    EXPECT_EQ(parser->take_body(), "hi");
  }
}

}  // namespace
}  // namespace tranche::http
