// Failures and handles.
#pragma once

#include <memory>
#include <unordered_set>

#include "sim/cuda/types.h"

namespace tranche::sim {

// Thrown by the body of a call, and returned by its entry point.
struct Failure {
  CUresult code;
};

inline void require(bool condition, CUresult code = CUDA_ERROR_INVALID_VALUE) {
  if (!condition) throw Failure{code};
}

// What a parameter that may not be null points to.
template <typename T>
T& at(T* pointer) {
  if (pointer == nullptr) throw Failure{CUDA_ERROR_INVALID_VALUE};
  return *pointer;
}

template <typename T>
void set_if_wanted(T* pointer, const std::type_identity_t<T>& value) {
  if (pointer != nullptr) *pointer = value;
}

// State that is never destroyed, because the driver's threads and the program's exit handlers outlive main.
template <typename T>
T& immortal() {
  static T* const instance = new T();
  return *instance;
}

// Something that a program names by a handle. The handle is its address, so handles are reused as the real driver's
// are, but one that names nothing is refused with `Unknown` instead of being followed.
template <typename T, typename Handle, CUresult Unknown = CUDA_ERROR_INVALID_HANDLE>
class Object : public std::enable_shared_from_this<T> {
 public:
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;

  static T* find(const void* handle) {
    const auto found = all().find(static_cast<Object*>(const_cast<void*>(handle)));
    return found == all().end() ? nullptr : static_cast<T*>(*found);
  }
  static T& from(Handle handle) {
    T* object = find(handle);
    if (object == nullptr) throw Failure{Unknown};
    return *object;
  }

  Handle handle() { return reinterpret_cast<Handle>(this); }
  // Keeps the object until retire().
  Handle give_to_program() {
    self_ = this->shared_from_this();
    return handle();
  }
  bool owned_by_program() const { return self_ != nullptr; }
  bool retired() const { return find(this) == nullptr; }
  // Ends the handle. Work that still refers to the object keeps it; otherwise this destroys it.
  void retire() {
    all().erase(this);
    const std::shared_ptr<T> last = std::move(self_);
  }

 protected:
  Object() { all().insert(this); }  // NOLINT(bugprone-crtp-constructor-accessibility)
  ~Object() { all().erase(this); }

 private:
  static auto& all() { return immortal<std::unordered_set<Object*>>(); }

  std::shared_ptr<T> self_;
};

}  // namespace tranche::sim
