// A value that one thread replaces and others copy.
#pragma once

#include <mutex>
#include <utility>

namespace tranche {

template <typename Value>
class Guarded {
 public:
  explicit Guarded(Value value = {}) : value_(std::move(value)) {}

  Value get() const {
    const std::lock_guard lock(mutex_);
    return value_;
  }

  void set(Value value) {
    const std::lock_guard lock(mutex_);
    value_ = std::move(value);
  }

 private:
  mutable std::mutex mutex_;
  Value value_;
};

}  // namespace tranche
