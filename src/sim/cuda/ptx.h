// The little that the simulator reads in PTX text: kernels' names and parameters, and the sizes of variables.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "sim/cuda/types.h"

namespace tranche::sim {

struct Signature {
  struct Parameter {
    size_t offset, size;
  };
  std::vector<Parameter> parameters;
  size_t bytes = 0;
};

struct Image {
  std::map<std::string, Signature> kernels;
  std::map<std::string, size_t> variable_bytes;
};

Image parse_ptx(std::string_view text);

}  // namespace tranche::sim
