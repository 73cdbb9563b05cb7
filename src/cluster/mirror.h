// A local copy of some objects, which a watch keeps up to date. It may be behind, so an object that it lacks may
// still exist.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "cluster/api_server.h"

namespace tranche::cluster {

// By uid.
using Objects = std::map<std::string, std::shared_ptr<const Json>>;

// For any thread. Once started, it must last as long as the process.
class Mirror {
 public:
  // `path` is that of a list, with any selector.
  Mirror(const ApiServer& api, std::string path) : api_(api), path_(std::move(path)) {}

  void start();

  // Nothing until they have been listed once.
  std::optional<Objects> objects() const;

 private:
  [[noreturn]] void follow();
  void note(Json object, bool gone);

  const ApiServer& api_;
  const std::string path_;
  mutable std::mutex mutex_;
  std::optional<Objects> objects_;
};

}  // namespace tranche::cluster
