// Code. A library and its kernels belong to no context; a module and its functions are a library in one context.
#pragma once

#include "sim/cuda/context.h"
#include "sim/cuda/ptx.h"

namespace tranche::sim {

struct Library;

struct Kernel : Object<Kernel, CUkernel> {
  std::string name;
  Signature signature;
  Library* library = nullptr;  // valid until the kernel is retired
};

struct Function : Object<Function, CUfunction> {
  std::shared_ptr<Kernel> kernel;
  std::shared_ptr<Context> context;  // a root
  // For cuLaunchGrid and its kin, which take these from the function.
  std::array<unsigned, 3> block{1, 1, 1};
  std::vector<std::byte> arguments;
};

// Loads the kernel's library into the context, if it is not there yet.
Function& function_in(Context& context, Kernel& kernel);

}  // namespace tranche::sim
