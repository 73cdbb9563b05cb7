#include "sim/cuda/faults.h"

#include <chrono>
#include <stdexcept>
#include <thread>

#include "sim/cuda/driver.h"

namespace tranche::sim {
namespace {

std::atomic<bool> injected;
std::atomic<std::uint64_t> fail_one_in;
std::atomic<std::uint64_t> delay_us;
std::atomic<std::uint64_t> random_state;

// SplitMix64, whose state is a counter.
std::uint64_t next_random() {
  std::uint64_t bits = random_state += 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30U) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27U) * 0x94d049bb133111eb;
  return bits ^ bits >> 31U;
}

void inject(const std::string& spec) {
  std::uint64_t one_in = 0, delay = 0, seed = 1;
  for (const std::string& item : split(spec, ',')) {
    const std::vector<std::string> parts = split(item, '=');
    const long long value = parts.size() == 2 ? whole_number(parts[1]) : -1;
    std::uint64_t* setting = nullptr;
    for (const auto& [name, variable] :
         {std::pair{"fail-alloc", &one_in}, {"alloc-delay-us", &delay}, {"seed", &seed}}) {
      if (value >= 0 && parts[0] == name) setting = variable;
    }
    if (setting == nullptr) {
      throw std::runtime_error("unknown fault \"" + item + "\"; use fail-alloc=N, alloc-delay-us=N or seed=N");
    }
    *setting = value;
  }
  fail_one_in = one_in;
  delay_us = delay;
  random_state = seed;
  injected = true;
}

}  // namespace

void inject_faults_from_environment() {
  if (!injected) inject(environment("TRANCHE_SIM_FAULTS"));
}

void suffer_allocation_faults() {
  if (const std::uint64_t delay = delay_us; delay != 0) {
    driver().mutex.unlock();
    std::this_thread::sleep_for(std::chrono::microseconds(delay));
    driver().mutex.lock();
  }
  const std::uint64_t one_in = fail_one_in;
  require(one_in == 0 || next_random() % one_in != 0, CUDA_ERROR_OUT_OF_MEMORY);
}

extern "C" int tranche_sim_inject(const char* spec) {
  try {
    inject(spec != nullptr ? spec : "");
    return 0;
  } catch (const std::exception& error) {
    complain(error.what());
    return -1;
  }
}

}  // namespace tranche::sim
