#include "guest/link/musl.h"

#include <dlfcn.h>
#include <link.h>

#include <cerrno>
#include <cstring>

#include "guest/link/say.h"

#pragma weak dladdr1  // so that the compiler does not take it to exist

namespace tranche::guest::musl {
namespace {

// Now and not at cuInit: a program that fails to open the driver reaches no hook, and would never learn the cause.
[[gnu::constructor]] void explain() {
  if (!is_the_libc()) return;
  say("CUDA is off in %s because it is linked with musl, where no limit can be enforced; use a build for glibc",
      program_invocation_short_name);
}

}  // namespace

bool is_the_libc() { return &dladdr1 == nullptr; }

// musl has no dlvsym to get past the guest's own export with, so this reads its table of symbols.
Lookup find_dlsym() {
  const auto* libc = static_cast<const link_map*>(dlopen("libc.so", RTLD_LAZY | RTLD_NOLOAD));
  const auto table = [&](ElfW(Sxword) tag) {
    const ElfW(Dyn)* entry = libc->l_ld;
    while (entry->d_tag != DT_NULL && entry->d_tag != tag) ++entry;
    return reinterpret_cast<const char*>(libc->l_addr + entry->d_un.d_ptr);
  };
  const auto* symbols = reinterpret_cast<const ElfW(Sym)*>(table(DT_SYMTAB));
  const ElfW(Word) count = reinterpret_cast<const ElfW(Word)*>(table(DT_HASH))[1];
  for (ElfW(Word) i = 0; i < count; ++i) {
    if (std::strcmp(table(DT_STRTAB) + symbols[i].st_name, "dlsym") == 0)
      return reinterpret_cast<Lookup>(libc->l_addr + symbols[i].st_value);
  }
  return nullptr;
}

}  // namespace tranche::guest::musl
