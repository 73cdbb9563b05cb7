#pragma once

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "guest/link/support.h"

namespace tranche::guest {

// Starts a detached thread with every signal blocked, so that it never takes one of the program's.
inline bool start_thread(void* (*body)(void*)) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread{};
  const bool started = pthread_create(&thread, nullptr, body, nullptr) == 0;
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (started) pthread_detach(thread);
  return started;
}

inline timespec span_of(std::uint64_t ns) {
  return {.tv_sec = static_cast<time_t>(ns / kSecond), .tv_nsec = static_cast<long>(ns % kSecond)};
}

// These may return early.
inline void sleep_for(std::uint64_t ns) {
  const timespec span = span_of(ns);
  nanosleep(&span, nullptr);
}

inline void futex_wait(const std::atomic<std::uint32_t>& word, std::uint32_t seen, std::uint64_t longest_ns) {
  const timespec span = span_of(longest_ns);
  syscall(SYS_futex, &word, FUTEX_WAIT, seen, &span);
}

inline void futex_wake(const std::atomic<std::uint32_t>& word) { syscall(SYS_futex, &word, FUTEX_WAKE, 1); }

}  // namespace tranche::guest
