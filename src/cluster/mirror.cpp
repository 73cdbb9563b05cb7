#include "cluster/mirror.h"

#include "base/error.h"
#include "base/worker.h"

namespace tranche::cluster {
namespace {

constexpr Duration kPauseAfterFailure = 2s;

std::shared_ptr<const Json> kept(Json object) {
  object["metadata"].erase("managedFields");  // which is most of it
  return std::make_shared<const Json>(std::move(object));
}

}  // namespace

void Mirror::start() {
  repeat_forever("watch", kPauseAfterFailure, [this] { follow(); });
}

std::optional<Objects> Mirror::objects() const {
  const std::lock_guard lock(mutex_);
  return objects_;
}

void Mirror::follow() {
  Json list = api_.list(path_);
  std::string version = string_at(list, {"metadata", "resourceVersion"});
  Objects listed;
  for (Json& object : list["items"]) {
    const std::string uid = uid_of(object);
    listed[uid] = kept(std::move(object));
  }
  std::unique_lock lock(mutex_);
  objects_ = std::move(listed);
  lock.unlock();
  for (;; std::this_thread::sleep_for(100ms)) {
    api_.watch(path_, version, [&](Json event) {
      const std::string type = string_at(event, {"type"});
      if (type.empty() || type == "ERROR")
        fail(Code::kStale, "listing {} again: {}", path_, string_at(event, {"object", "message"}));
      version = string_at(event, {"object", "metadata", "resourceVersion"});
      if (type != "BOOKMARK") note(std::move(event["object"]), type == "DELETED");
    });
  }
}

void Mirror::note(Json object, bool gone) {
  const std::string uid = uid_of(object);
  const std::lock_guard lock(mutex_);
  gone ? void(objects_->erase(uid)) : void((*objects_)[uid] = kept(std::move(object)));
}

}  // namespace tranche::cluster
