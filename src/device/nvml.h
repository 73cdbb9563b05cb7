// The cards as NVML shows them. Calls may block, and may come from any thread.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/clock.h"
#include "model/gpu.h"

namespace tranche::abi {
struct Nvml;
}

namespace tranche::device {

class Nvml {
 public:
  // Loads the library from `directory`, or from wherever the system has it.
  explicit Nvml(const std::optional<std::string>& directory);
  ~Nvml();

  std::string driver_version() const;

  // By index. NVML does not know their SMs; see probe.h.
  std::vector<model::Gpu> gpus() const;

  model::GpuSample sample(const model::Gpu& gpu) const;

  // Watches all of the cards over one `window`.
  std::vector<model::GpuActivity> activity(const std::vector<model::Gpu>& gpus, Duration window) const;

 private:
  std::unique_ptr<abi::Nvml> api_;
};

}  // namespace tranche::device
