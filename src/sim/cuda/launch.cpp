// Checking and launching kernels.
#include <climits>
#include <cstring>

#include "sim/cuda/entry.h"
#include "sim/cuda/module.h"
#include "sim/cuda/stream.h"

namespace tranche::sim {
namespace {

constexpr std::uint64_t kMostThreads = 1024;
constexpr std::uint64_t kMostBlocksPerSm = 32;
constexpr std::uint64_t kLargestCluster = 8;

std::uint64_t volume(const Dimensions& size) { return std::uint64_t{size[0]} * size[1] * size[2]; }

std::uint64_t blocks_per_sm(std::uint64_t threads) {
  require(threads > 0);
  return std::min(kMostBlocksPerSm, model().threads_per_sm / round_up(threads, 32));
}

// `extra` is a list of keys and values, which gives all of the arguments as one buffer.
std::vector<std::byte> unpack_arguments(void** extra, size_t bytes) {
  constexpr std::uintptr_t kBufferPointer = 1, kBufferSize = 2;
  const std::byte* buffer = nullptr;
  size_t size = 0;
  for (; *extra != nullptr; extra += 2) {
    const auto key = reinterpret_cast<std::uintptr_t>(extra[0]);
    if (key == kBufferPointer) buffer = static_cast<const std::byte*>(extra[1]);
    if (key == kBufferSize) size = at(static_cast<const size_t*>(extra[1]));
  }
  require(buffer != nullptr && size >= bytes);
  return {buffer, buffer + bytes};
}

std::vector<std::byte> gather_arguments(const Signature& signature, void** pointers, void** extra) {
  if (signature.bytes == 0) return {};
  if (pointers == nullptr) return unpack_arguments(&at(extra), signature.bytes);
  require(extra == nullptr);
  std::vector<std::byte> arguments(signature.bytes);
  for (const auto& [offset, size] : signature.parameters) {
    std::memcpy(&arguments[offset], &at(static_cast<const std::byte*>(*pointers++)), size);
  }
  return arguments;
}

void check_cooperative(const Launch& launch) {
  require(volume(launch.grid) <= launch.context->sms.count() * blocks_per_sm(volume(launch.block)),
          CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE);
}

void check_cluster(const Launch& launch, const CUlaunchAttributeValue& value) {
  require(model().major >= 9, CUDA_ERROR_NOT_SUPPORTED);
  Dimensions cluster;
  std::memcpy(cluster.data(), &value, sizeof cluster);
  for (size_t axis = 0; axis < cluster.size(); ++axis) {
    require(cluster[axis] != 0 && launch.grid[axis] % cluster[axis] == 0, CUDA_ERROR_INVALID_CLUSTER_SIZE);
  }
  require(volume(cluster) <= std::min(kLargestCluster, launch.context->sms.count()), CUDA_ERROR_INVALID_CLUSTER_SIZE);
}

void launch_on(CUstream handle, const CUDA_KERNEL_NODE_PARAMS_v2& params,
               std::span<const CUlaunchAttribute> attributes = {}) {
  Stream& stream = stream_from(handle);
  Launch launch = launch_from(params, *stream.context);
  for (const CUlaunchAttribute& attribute : attributes) {
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE && attribute.value.cooperative != 0) {
      check_cooperative(launch);
      launch.cooperative = true;
    }
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) check_cluster(launch, attribute.value);
  }
  submit(stream, std::move(launch));
}

void launch_grid(CUfunction handle, unsigned width, unsigned height, CUstream stream) {
  Function& function = Function::from(handle);
  size_t size = function.arguments.size();
  void* extra[] = {reinterpret_cast<void*>(1), function.arguments.data(), reinterpret_cast<void*>(2), &size, nullptr};
  const auto [x, y, z] = function.block;
  launch_on(stream, {handle, width, height, 1, x, y, z, 0, nullptr, extra});
}

}  // namespace

Launch launch_from(const CUDA_KERNEL_NODE_PARAMS_v2& params, Context& context) {
  // Either field takes a CUkernel or a CUfunction.
  void* code = params.func != nullptr ? static_cast<void*>(params.func) : params.kern;
  Kernel* kernel = Kernel::find(code);
  Function& function =
      kernel != nullptr ? function_in(context, *kernel) : Function::from(static_cast<CUfunction>(code));
  require(function.context.get() == &context.root(), CUDA_ERROR_INVALID_HANDLE);
  const Dimensions grid{params.gridDimX, params.gridDimY, params.gridDimZ};
  const Dimensions block{params.blockDimX, params.blockDimY, params.blockDimZ};
  require(grid[0] <= INT_MAX && std::max(grid[1], grid[2]) <= USHRT_MAX && volume(grid) > 0);
  require(std::max({block[0], block[1], block[2]}) <= kMostThreads && volume(block) > 0 &&
          volume(block) <= kMostThreads);
  return {function.shared_from_this(),
          context.shared_from_this(),
          grid,
          block,
          params.sharedMemBytes,
          gather_arguments(function.kernel->signature, params.kernelParams, params.extra)};
}

SIM_CALL_PT(cuLaunchKernel, ptsz, 4000, CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
            unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream,
            void** arguments, void** extra) {
  launch_on(stream, {function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, arguments, extra});
}

SIM_CALL_PT(cuLaunchCooperativeKernel, ptsz, 9000, CUfunction function, unsigned grid_x, unsigned grid_y,
            unsigned grid_z, unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
            CUstream stream, void** arguments) {
  const CUlaunchAttribute cooperative{.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value = {.cooperative = 1}};
  launch_on(stream, {function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, arguments},
            {&cooperative, 1});
}

SIM_CALL_PT(cuLaunchKernelEx, ptsz, 11060, const CUlaunchConfig* config, CUfunction function, void** arguments,
            void** extra) {
  const CUlaunchConfig& c = at(config);
  require(c.numAttrs == 0 || c.attrs != nullptr);
  launch_on(c.hStream,
            {function, c.gridDimX, c.gridDimY, c.gridDimZ, c.blockDimX, c.blockDimY, c.blockDimZ, c.sharedMemBytes,
             arguments, extra},
            {c.attrs, c.numAttrs});
}

SIM_CALL(cuOccupancyMaxActiveBlocksPerMultiprocessor, 6050, int* blocks, CUfunction function, int threads, size_t) {
  require(Kernel::find(function) != nullptr || Function::find(function) != nullptr, CUDA_ERROR_INVALID_HANDLE);
  at(blocks) = static_cast<int>(blocks_per_sm(std::max(threads, 0)));
}

SIM_CALL(cuFuncSetBlockShape, 2000, CUfunction function, int x, int y, int z) {
  Function::from(function).block = {static_cast<unsigned>(x), static_cast<unsigned>(y), static_cast<unsigned>(z)};
}

SIM_CALL(cuParamSetSize, 2000, CUfunction function, unsigned bytes) {
  Function::from(function).arguments.resize(bytes);
}

SIM_CALL(cuParamSetv, 2000, CUfunction function, int offset, void* data, unsigned bytes) {
  std::vector<std::byte>& arguments = Function::from(function).arguments;
  require(offset >= 0);
  arguments.resize(std::max(arguments.size(), size_t{bytes} + offset));
  std::copy_n(&at(static_cast<const std::byte*>(data)), bytes, arguments.begin() + offset);
}

SIM_CALL(cuLaunch, 2000, CUfunction function) { launch_grid(function, 1, 1, nullptr); }
SIM_CALL(cuLaunchGrid, 2000, CUfunction function, int width, int height) {
  launch_grid(function, width, height, nullptr);
}
SIM_CALL(cuLaunchGridAsync, 2000, CUfunction function, int width, int height, CUstream stream) {
  launch_grid(function, width, height, stream);
}

}  // namespace tranche::sim
