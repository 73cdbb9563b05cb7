#pragma once

#include <pthread.h>

#include <csignal>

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

}  // namespace tranche::guest
