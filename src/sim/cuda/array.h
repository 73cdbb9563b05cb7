// Arrays. They take the room of a tiled layout, but keep their elements in plain rows.
#pragma once

#include "sim/cuda/context.h"

namespace tranche::sim {

struct Array : Object<Array, CUarray> {
  CUDA_ARRAY3D_DESCRIPTOR shape{};
  size_t row_bytes = 0, rows = 0, slices = 0;
  CUdeviceptr address = 0;
  Context* context = nullptr;
};

}  // namespace tranche::sim
