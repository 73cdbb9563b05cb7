#include "sim/cuda/array.h"

#include <bit>

#include "sim/cuda/entry.h"
#include "sim/cuda/faults.h"
#include "sim/cuda/heap.h"

namespace tranche::sim {
namespace {

constexpr size_t kLongestSide = 131072;
constexpr unsigned kLayeredOrCubemap = 0x01 | 0x04;

struct Mipmap : Object<Mipmap, CUmipmappedArray> {
  std::vector<std::shared_ptr<Array>> levels;
  CUdeviceptr address = 0;
  Context* context = nullptr;
};

size_t channel_bytes(int format) {
  switch (format) {
    case CU_AD_FORMAT_UNSIGNED_INT8:
    case CU_AD_FORMAT_SIGNED_INT8:
      return 1;
    case CU_AD_FORMAT_UNSIGNED_INT16:
    case CU_AD_FORMAT_SIGNED_INT16:
    case CU_AD_FORMAT_HALF:
      return 2;
    case CU_AD_FORMAT_UNSIGNED_INT32:
    case CU_AD_FORMAT_SIGNED_INT32:
    case CU_AD_FORMAT_FLOAT:
      return 4;
    default:
      throw Failure{CUDA_ERROR_INVALID_VALUE};
  }
}

std::shared_ptr<Array> shaped(const CUDA_ARRAY3D_DESCRIPTOR& shape) {
  require((shape.Flags & (kArraySparse | kArrayDeferredMapping)) == 0, CUDA_ERROR_NOT_SUPPORTED);
  require(shape.Width > 0 && std::max({shape.Width, shape.Height, shape.Depth}) <= kLongestSide);
  require(shape.NumChannels == 1 || shape.NumChannels == 2 || shape.NumChannels == 4);
  auto array = std::make_shared<Array>();
  array->shape = shape;
  array->row_bytes = shape.Width * shape.NumChannels * channel_bytes(shape.Format);
  array->rows = std::max<size_t>(shape.Height, 1);
  array->slices = std::max<size_t>(shape.Depth, 1);
  return array;
}

// A tile is 64 bytes wide and up to 128 rows high.
size_t footprint(const Array& array) {
  const size_t tile_rows = std::clamp<size_t>(std::bit_ceil(array.rows), 8, 128);
  return round_up(array.row_bytes, 64) * round_up(array.rows, tile_rows) * array.slices;
}

template <typename T>
auto give_memory(T& object, size_t bytes) {
  object.context = &current_context().root();
  object.address = allocate(*object.context, bytes, Region::kInternal);
  object.context->dependents[&object] = [&object] { object.retire(); };
  return object.give_to_program();
}

template <typename T, typename Handle>
void destroy(Handle handle) {
  require(T::from(handle).owned_by_program());
  T::from(handle).context->synchronize();
  T& object = T::from(handle);
  object.context->dependents.erase(&object);
  remove_region(object.address);
  object.retire();
}

void create(CUarray* result, const CUDA_ARRAY3D_DESCRIPTOR& shape) {
  suffer_allocation_faults();
  require(result != nullptr);
  const auto array = shaped(shape);
  *result = give_memory(*array, footprint(*array));
}

}  // namespace

SIM_CALL(cuArrayCreate_v2, 3020, CUarray* array, const CUDA_ARRAY_DESCRIPTOR* shape) {
  create(array, {at(shape).Width, shape->Height, 0, shape->Format, shape->NumChannels, 0});
}

SIM_CALL(cuArray3DCreate_v2, 3020, CUarray* array, const CUDA_ARRAY3D_DESCRIPTOR* shape) { create(array, at(shape)); }
SIM_CALL(cuArray3DGetDescriptor_v2, 3020, CUDA_ARRAY3D_DESCRIPTOR* shape, CUarray array) {
  at(shape) = Array::from(array).shape;
}
SIM_CALL(cuArrayDestroy, 2000, CUarray array) { destroy<Array>(array); }

SIM_CALL(cuMipmappedArrayCreate, 5000, CUmipmappedArray* result, const CUDA_ARRAY3D_DESCRIPTOR* largest,
         unsigned levels) {
  suffer_allocation_faults();
  require(result != nullptr);
  const auto mipmap = std::make_shared<Mipmap>();
  const bool depth_shrinks = (at(largest).Flags & kLayeredOrCubemap) == 0;
  const auto halve = [](size_t& side) { side = side > 1 ? side / 2 : side; };
  size_t bytes = 0;
  for (CUDA_ARRAY3D_DESCRIPTOR shape = *largest;;) {
    Array& level = *mipmap->levels.emplace_back(shaped(shape));
    level.address = std::exchange(bytes, bytes + footprint(level));
    if (mipmap->levels.size() >= levels || std::max({shape.Width, shape.Height, depth_shrinks ? shape.Depth : 0}) == 1)
      break;
    halve(shape.Width);
    halve(shape.Height);
    if (depth_shrinks) halve(shape.Depth);
  }
  *result = give_memory(*mipmap, bytes);
  for (const auto& level : mipmap->levels) level->address += mipmap->address;
}

SIM_CALL(cuMipmappedArrayGetLevel, 5000, CUarray* array, CUmipmappedArray handle, unsigned level) {
  const Mipmap& mipmap = Mipmap::from(handle);
  require(level < mipmap.levels.size());
  at(array) = mipmap.levels[level]->handle();
}

SIM_CALL(cuMipmappedArrayDestroy, 5000, CUmipmappedArray mipmap) { destroy<Mipmap>(mipmap); }

}  // namespace tranche::sim
