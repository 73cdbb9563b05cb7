#include "host/shared_page.h"

#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <mutex>

#include "base/error.h"

namespace tranche::host {
namespace {

thread_local std::atomic<const SharedPage*> page_in_use = nullptr;

}  // namespace

SharedPage::SharedPage(Fd file, std::size_t size)
    : file_(std::move(file)),
      size_(size),
      address_(mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), 0)) {
  if (address_ == MAP_FAILED) fail_errno("map", "a partition's page");
  // Most of a ledger is never used, and would otherwise be read ahead and stay resident.
  madvise(address_, size, MADV_RANDOM);
  static std::once_flag installed;
  std::call_once(installed, [] {
    struct sigaction action {};
    action.sa_sigaction = on_bus_error;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGBUS, &action, nullptr);
  });
}

SharedPage::~SharedPage() { munmap(address_, size_); }

bool SharedPage::intact() const {
  struct stat status {};
  return !faulted_ && fstat(file_.get(), &status) == 0 && static_cast<std::size_t>(status.st_size) >= size_;
}

SharedPage::Guard::Guard(const SharedPage& page) {
  page_in_use = &page;
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

SharedPage::Guard::~Guard() {
  std::atomic_signal_fence(std::memory_order_seq_cst);
  page_in_use = nullptr;
}

void SharedPage::on_bus_error(int signal, siginfo_t* info, void*) {
  const SharedPage* page = page_in_use;
  const auto number = [](void* address) { return reinterpret_cast<std::uintptr_t>(address); };
  // Other threads read the old pages or the new ones. ThreadSanitizer would take libc's mmap for a racing write.
  if (page != nullptr && number(info->si_addr) - number(page->address_) < page->size_ &&
      syscall(SYS_mmap, page->address_, page->size_, long{PROT_READ | PROT_WRITE},
              long{MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS}, -1L, 0L) != -1) {
    page->faulted_ = true;
    return;
  }
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

void wake_waiters(const std::atomic<std::uint32_t>& word) {
  syscall(SYS_futex, &word, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
}

}  // namespace tranche::host
