#include "sim/cuda/module.h"

#include <fstream>
#include <sstream>

#include "sim/cuda/entry.h"
#include "sim/cuda/heap.h"

namespace tranche::sim {

struct Module : Object<Module, CUmodule> {
  std::shared_ptr<Library> library;
  Context* context = nullptr;
  std::map<std::string, std::shared_ptr<Function>> functions;
  std::map<std::string, CUdeviceptr> variables;
};

// A module that is loaded directly has one too, which the program never sees.
struct Library : Object<Library, CUlibrary> {
  std::map<std::string, size_t> variable_bytes;
  std::map<std::string, std::shared_ptr<Kernel>> kernels;
  std::map<Context*, std::shared_ptr<Module>> modules;

  ~Library() {
    for (const auto& [name, kernel] : kernels) kernel->retire();
  }
};

namespace {

std::shared_ptr<Library> read_library(const void* text) {
  Image image = parse_ptx(&at(static_cast<const char*>(text)));
  auto library = std::make_shared<Library>();
  library->variable_bytes = std::move(image.variable_bytes);
  for (const auto& [name, signature] : image.kernels) {
    Kernel& kernel = *(library->kernels[name] = std::make_shared<Kernel>());
    kernel.name = name;
    kernel.signature = signature;
    kernel.library = library.get();
  }
  return library;
}

std::string read_file(const char* path) {
  std::ifstream file(&at(path));
  require(file.is_open(), CUDA_ERROR_FILE_NOT_FOUND);
  std::ostringstream text;
  text << file.rdbuf();
  return text.str();
}

void unload(Module& module) {
  const auto kept = module.shared_from_this();
  for (const auto& [name, address] : module.variables) remove_region(address);
  for (const auto& [name, function] : module.functions) function->retire();
  module.context->dependents.erase(&module);
  module.library->modules.erase(module.context);
  module.retire();
}

Module& module_in(Context& context, Library& library) {
  Context& root = context.root();
  if (library.modules.contains(&root)) return *library.modules[&root];
  Module& module = *(library.modules[&root] = std::make_shared<Module>());
  module.library = library.shared_from_this();
  module.context = &root;
  root.dependents[&module] = [&module] { unload(module); };
  try {
    for (const auto& [name, bytes] : library.variable_bytes)
      module.variables[name] = allocate(root, bytes, Region::kInternal);
  } catch (const Failure&) {
    unload(module);
    throw;
  }
  for (const auto& [name, kernel] : library.kernels) {
    Function& function = *(module.functions[name] = std::make_shared<Function>());
    function.kernel = kernel;
    function.context = root.shared_from_this();
  }
  return module;
}

void load_module(CUmodule* result, const void* text) {
  Context& context = current_context();
  require(result != nullptr);
  *result = module_in(context, *read_library(text)).give_to_program();
}

void load_library(CUlibrary* result, const void* text) {
  require(result != nullptr);
  *result = read_library(text)->give_to_program();
}

template <typename Map>
auto& named(Map& map, const char* name) {
  const auto found = map.find(&at(name));
  if (found == map.end()) throw Failure{CUDA_ERROR_NOT_FOUND};
  return found->second;
}

void describe_variable(CUdeviceptr* address, size_t* bytes, const Module& module, const char* name) {
  set_if_wanted(address, named(module.variables, name));
  set_if_wanted(bytes, named(module.library->variable_bytes, name));
}

}  // namespace

Function& function_in(Context& context, Kernel& kernel) {
  return *module_in(context, *kernel.library).functions[kernel.name];
}

SIM_CALL(cuModuleLoad, 2000, CUmodule* module, const char* path) { load_module(module, read_file(path).c_str()); }
SIM_CALL(cuModuleLoadData, 2000, CUmodule* module, const void* image) { load_module(module, image); }
SIM_CALL(cuModuleLoadDataEx, 2010, CUmodule* module, const void* image, unsigned, int*, void**) {
  load_module(module, image);
}
SIM_CALL(cuModuleLoadFatBinary, 2000, CUmodule* module, const void* image) { load_module(module, image); }
SIM_CALL(cuModuleGetLoadingMode, 11070, int* mode) { at(mode) = CU_MODULE_LAZY_LOADING; }

SIM_CALL(cuModuleUnload, 2000, CUmodule module) {
  require(Module::from(module).owned_by_program(), CUDA_ERROR_NOT_PERMITTED);
  Module::from(module).context->synchronize();
  unload(Module::from(module));
}

SIM_CALL(cuModuleGetFunction, 2000, CUfunction* function, CUmodule module, const char* name) {
  at(function) = named(Module::from(module).functions, name)->handle();
}

SIM_CALL(cuModuleGetGlobal_v2, 3020, CUdeviceptr* address, size_t* bytes, CUmodule module, const char* name) {
  describe_variable(address, bytes, Module::from(module), name);
}

SIM_CALL(cuLibraryLoadData, 12000, CUlibrary* library, const void* image, int*, void**, unsigned, int*, void**,
         unsigned) {
  load_library(library, image);
}

SIM_CALL(cuLibraryLoadFromFile, 12000, CUlibrary* library, const char* path, int*, void**, unsigned, int*, void**,
         unsigned) {
  load_library(library, read_file(path).c_str());
}

SIM_CALL(cuLibraryUnload, 12000, CUlibrary handle) {
  const auto library = Library::from(handle).shared_from_this();
  library->retire();
  while (!library->modules.empty()) {
    const std::shared_ptr<Module> module = library->modules.begin()->second;
    module->context->synchronize();
    if (!module->retired()) unload(*module);
  }
}

SIM_CALL(cuLibraryGetKernel, 12000, CUkernel* kernel, CUlibrary library, const char* name) {
  at(kernel) = named(Library::from(library).kernels, name)->handle();
}

SIM_CALL(cuLibraryGetModule, 12000, CUmodule* module, CUlibrary library) {
  at(module) = module_in(current_context(), Library::from(library)).handle();
}

SIM_CALL(cuLibraryGetGlobal, 12000, CUdeviceptr* address, size_t* bytes, CUlibrary library, const char* name) {
  describe_variable(address, bytes, module_in(current_context(), Library::from(library)), name);
}

SIM_CALL(cuKernelGetFunction, 12000, CUfunction* function, CUkernel kernel) {
  at(function) = function_in(current_context(), Kernel::from(kernel)).handle();
}

SIM_CALL(cuKernelGetName, 12030, const char** name, CUkernel kernel) { at(name) = Kernel::from(kernel).name.c_str(); }
SIM_CALL(cuFuncGetName, 12030, const char** name, CUfunction function) {
  at(name) = Function::from(function).kernel->name.c_str();
}
// A function is loaded with its module.
SIM_CALL(cuFuncLoad, 12040, CUfunction function) { Function::from(function); }

SIM_CALL(cuFuncGetParamInfo, 12040, CUfunction function, size_t index, size_t* offset, size_t* size) {
  const auto& parameters = Function::from(function).kernel->signature.parameters;
  require(index < parameters.size());
  at(offset) = parameters[index].offset;
  set_if_wanted(size, parameters[index].size);
}

}  // namespace tranche::sim
