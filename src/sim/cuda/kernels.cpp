// What kernels do. Those of tests/contract/kernels.ptx are known by name, and any other only takes a moment.
#include <algorithm>

#include "sim/cuda/address_space.h"
#include "sim/cuda/module.h"
#include "sim/cuda/work.h"

namespace tranche::sim {
namespace {

constexpr Nanos kLeastDuration = 2'000;
constexpr Nanos kMarkDuration = 20'000;
constexpr Nanos kLongestDuration = 86'400'000'000'000;

std::byte* cell_at(Context& context, CUdeviceptr address, size_t size) {
  require(address % size == 0, CUDA_ERROR_ILLEGAL_ADDRESS);
  return bytes_at(context, address, size, Use::kKernelWrite)[0].data();
}

void mark_sms(Context& context, CUdeviceptr seen) {
  for (size_t sm = 0; sm < context.sms.size(); ++sm) {
    if (context.sms[sm]) *cell_at(context, seen + sm, 1) = std::byte{1};
  }
}

void step(Context& context, CUdeviceptr address, std::uint64_t addend) {
  auto& cell = *reinterpret_cast<std::uint64_t*>(cell_at(context, address, sizeof addend));
  cell = cell * 31 + addend;
}

}  // namespace

OpPtr schedule(const Launch& launch, Context&, const Ops& after) {
  Context& context = *launch.context;
  std::array<std::uint64_t, 3> words{};
  std::copy_n(launch.arguments.begin(), std::min(launch.arguments.size(), sizeof words),
              reinterpret_cast<std::byte*>(words.data()));
  const auto is = [&](std::string_view name, size_t parameters) {
    return launch.function->kernel->name == name && launch.arguments.size() == parameters * sizeof words[0];
  };

  const std::uint64_t blocks = std::uint64_t{launch.grid[0]} * launch.grid[1] * launch.grid[2];
  Task task{.sms = static_cast<unsigned>(std::min<std::uint64_t>(blocks, context.sms.count()))};
  if (is("spin", 1)) {
    task.duration = words[0];
  } else if (is("mark_sms", 1)) {
    task.duration = kMarkDuration;
    task.effect = [&context, words] { mark_sms(context, words[0]); };
  } else if (is("step", 3)) {
    task.duration = words[2];
    task.effect = [&context, words] { step(context, words[0], words[1]); };
  }
  task.duration = std::clamp(task.duration, kLeastDuration, kLongestDuration);
  return enqueue_on(context, std::move(task), after);
}

}  // namespace tranche::sim
