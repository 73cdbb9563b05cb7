// A client of the Kubernetes API server, for any thread. The process must ignore SIGPIPE.
#pragma once

#include <functional>
#include <memory>

#include "cluster/objects.h"
#include "http/client.h"

namespace tranche::cluster {

inline constexpr const char* kMergePatch = "application/merge-patch+json";
inline constexpr const char* kStrategicPatch = "application/strategic-merge-patch+json";

// A refusal is an Error with the server's own words: kNotFound for 404, and kRefused for a conflict.
class ApiServer {
 public:
  // The body of a success goes to the sink, if there is one. `patience` is for each part of it.
  using Transport = std::function<http::Response(http::Request, Duration patience, const http::Sink&)>;
  explicit ApiServer(Transport transport) : transport_(std::move(transport)) {}

  // In a pod, as its service account. Elsewhere through `kubectl proxy`, which knows every way of logging in.
  static ApiServer connect();

  Json get(const std::string& path) const;
  std::optional<Json> find(const std::string& path) const;
  Json list(const std::string& path) const;  // all of its pages, as one
  Json create(const std::string& path, const Json& object) const;
  Json replace(const std::string& path, const Json& object) const;
  Json patch(const std::string& path, const char* type, const Json& change) const;
  // Server-side apply: fields that Tranche set before and now leaves out are removed.
  Json apply(const std::string& path, const Json& object) const;
  // Unless it has gone, or another has its name.
  void remove(const std::string& path, const std::string& uid) const;

  // Returns when the server ends the watch.
  void watch(const std::string& path, const std::string& version, const std::function<void(Json)>& on_event) const;

 private:
  Json call(const http::Request& request, Duration patience = 10s, const http::Sink& sink = {}) const;

  Transport transport_;
};

}  // namespace tranche::cluster
