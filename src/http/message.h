// HTTP as the rest of Tranche sees it. Every body is JSON.
#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace tranche::http {

// As the kernel names the other end of a Unix socket.
struct Peer {
  pid_t pid = 0;
  uid_t uid = -1;
};

struct Request {
  std::string method;
  std::string target;
  std::string body;
  Peer peer;
};

struct Response {
  int status = 200;
  std::string body;
  std::string allow;           // the methods, for status 405
  std::function<void()> then;  // runs once the response has been sent, or has failed to be
};

// A request's target, taken apart and decoded.
struct Target {
  explicit Target(std::string_view target);

  std::vector<std::string> segments;
  std::map<std::string, std::string> query;
};

// Makes any text fit for a segment or a query value.
std::string escape(std::string_view value);

}  // namespace tranche::http
