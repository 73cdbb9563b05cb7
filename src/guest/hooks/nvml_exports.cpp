// Defines the exported function for each hooked row of NVML's table.
#include "guest/hooks/nvml_hooks.h"
#include "guest/hooks/signature.h"

namespace tranche::guest::hooks {
namespace {

// NVML may use its own exported functions, and must then see the real card.
constinit thread_local bool inside_hook = false;

template <typename Hook, typename Real>
nvmlReturn_t enter(Hook hook, Real real) {
  if (!load_nvml(Load::kAlways)) return NVML_ERROR_LIBRARY_NOT_FOUND;
  const partition::Membership membership = partition::open();
  if (membership == partition::Membership::kBroken) return NVML_ERROR_NO_PERMISSION;
  if (membership == partition::Membership::kOutside || inside_hook) return real();
  inside_hook = true;
  const nvmlReturn_t result = hook();
  inside_hook = false;
  return result;
}

}  // namespace

#define TRANCHE_NVML
#define TRANCHE_HOOK(Result, handler, symbol, per_thread, ...)                               \
  extern "C" [[gnu::visibility("default")]] Result symbol(TRANCHE_PARAMETERS(__VA_ARGS__)) { \
    return enter(                                                                            \
        [&] {                                                                                \
          return handler(Call{nvml.symbol, per_thread}, TRANCHE_ARGUMENTS(__VA_ARGS__));     \
        },                                                                                   \
        [&] { return nvml.symbol(TRANCHE_ARGUMENTS(__VA_ARGS__)); });                        \
  }
#include "abi/calls.def"

}  // namespace tranche::guest::hooks
