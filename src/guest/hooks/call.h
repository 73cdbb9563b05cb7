// What every handler gets first: the driver's own function for the symbol that the program called.
#pragma once

#include <tuple>
#include <type_traits>

#include "guest/link/driver.h"

namespace tranche::guest::hooks {

template <typename Signature>
struct Call {
  const Entry<Signature>& real;
  bool per_thread;  // whether a null stream is the thread's own

  template <typename... Args>
  auto operator()(Args... args) const {
    return real(args...);
  }

  // The call as the program made it, to be run later.
  template <typename... Args>
  auto bound(Args... args) const {
    return [this, args...] { return real(args...); };
  }

  // The same with another stream.
  template <typename... Args>
  auto on(CUstream stream, Args... args) const {
    const auto swap = [stream](auto arg) {
      if constexpr (std::is_same_v<decltype(arg), CUstream>) {
        return stream;
      } else {
        return arg;
      }
    };
    return real(swap(args)...);
  }

  template <typename... Args>
  CUstream stream_in(Args... args) const {
    return explicit_stream(std::get<CUstream>(std::tuple(args...)), per_thread);
  }

  template <typename Other>
  bool is(const Entry<Other>& entry) const {
    return static_cast<const void*>(&real) == &entry;
  }
};

template <typename Signature>
Call(const Entry<Signature>&, bool) -> Call<Signature>;

}  // namespace tranche::guest::hooks
