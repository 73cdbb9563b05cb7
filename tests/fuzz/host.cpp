// What the daemon and `run` read on their own machine: a guest's ledger and notices, programs, files and replies.
#include <elf.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "device/mps_v3.h"
#include "device/probe.h"
#include "host/partition_directory.h"
#include "launch/env_file.h"
#include "launch/preflight.h"
#include "target.h"
#include "wire/notice.h"
#include "wire/slot_lock.h"

namespace tranche::fuzz {
namespace {

template <typename Struct>
std::string bytes_of(const Struct& value, std::size_t size = sizeof(Struct)) {
  return {reinterpret_cast<const char*>(&value), size};
}

constexpr unsigned kGpus = 2;
constexpr unsigned kLiveSlots = 2;

// A lock of an open file, unlike a process's own, looks like another process's.
struct Guest {
  Guest() {
    const model::Placement placement{.uuid = "GPU-a", .memory_limit_bytes = kGiB};
    host::PartitionDirectory::create(path, {.name = "job", .status = {.gpus = {placement, placement}}});
    ledger = open_file(path + "/" + wire::kLedgerFile, O_RDWR);
    for (unsigned slot = 0; slot < kLiveSlots; ++slot) require(try_lock(ledger, slot), "a slot can be held");
  }

  std::string path = scratch_directory() + "/partition";
  Fd ledger;
};

const Guest& guest() {
  static const Guest the_one;
  return the_one;
}

// The input is the start of the page.
void check_ledger(const std::string& input) {
  const int file = guest().ledger.get();
  require(ftruncate(file, 1) == 0 && pwrite(file, input.data(), input.size(), 0) == std::ssize(input) &&
              ftruncate(file, sizeof(wire::Ledger)) == 0,
          "the ledger can be written");
  host::PartitionDirectory directory(guest().path, kGpus);
  const host::Attendance attendance = directory.take_attendance();
  require(attendance.attendees.size() <= kLiveSlots, "only those that hold a lock attend");
  require(attendance.latest_call <= Clock::now(), "no call is in the future");
  for (const host::Attendee& attendee : attendance.attendees)
    require(attendee.contexts <= 4 * wire::kMaxGpus, "a process has few contexts");
  for (unsigned gpu = 0; gpu < kGpus; ++gpu) {
    const host::Charges charges = directory.memory().charges(gpu);
    require(std::max({charges.used_bytes + charges.moved_bytes, charges.granted_bytes, charges.starting_bytes}) <=
                kGiB * kMiB,
            "sums of charges cannot overflow");
    require(charges.managed_bytes <= charges.used_bytes, "a part is within its whole");
  }
  for (unsigned replies = 0; const auto ask = directory.memory().smallest_ask(); ++replies) {
    require(ask->slot < kLiveSlots && ask->ask.gpu < kGpus, "an ask is a live process's, for a GPU that it has");
    require(replies < kLiveSlots, "a reply closes an ask");
    directory.memory().reply(*ask, true);
  }
  require(directory.compute().pulse(Clock::now()).busy_ns.size() == kGpus, "each GPU has a figure");
  directory.swap().tally();
  if (attendance.damaged) fail(Code::kInvalid, "it is damaged");
}

std::string ledger_seed() {
  const auto ledger = std::make_unique<wire::Ledger>();
  ledger->magic = wire::kLedgerMagic;
  ledger->version = wire::kVersion;
  ledger->slots_reached = kLiveSlots + 1;
  for (unsigned i = 0; i <= kLiveSlots; ++i) {
    wire::Slot& slot = ledger->slots.at(i);
    slot.taken = slot.elastic = slot.contexts = 1;
    slot.swapper = wire::Swapper::kListening;
    slot.ask = {.number = i};
    slot.asked_bytes = slot.charged_bytes[0] = slot.moved_bytes[1] = kMiB;
  }
  return bytes_of(*ledger, offsetof(wire::Ledger, slots) + (kLiveSlots + 1) * sizeof(wire::Slot));
}

// A datagram for each line, up to the ten that a socket queues by default.
void check_notices(const std::string& input) {
  host::PartitionDirectory directory(guest().path, kGpus);
  sockaddr_un address{.sun_family = AF_UNIX};
  text("{}/{}", guest().path, wire::kSocketFile).copy(address.sun_path, sizeof address.sun_path - 1);
  const Fd sender(socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  bool news = false;
  for (const std::string& datagram : split(input, "\n")) {
    if (sendto(sender.get(), datagram.data(), datagram.size(), 0, reinterpret_cast<sockaddr*>(&address),
               sizeof address) < 0) {
      break;
    }
    news = news || datagram == bytes_of(wire::Notice{.kind = wire::NoticeKind::kAsk});
    if (news) break;
  }
  const bool heard = directory.take_notices();
  require(heard || !news, "junk does not hide an ask");
  while (recv(directory.socket(), nullptr, 0, MSG_PEEK) >= 0) directory.take_notices();
  require(!directory.take_notices(), "an empty socket has no news");
}

void check_env_file(const std::string& input) {
  const Environment environment = launch::read_env_file(file_with(input));
  std::string quoted;
  for (const auto& [name, value] : environment) {
    require(!name.empty() && name.find('=') == std::string::npos, "a name ends at its equals sign");
    require(value.find_first_of(std::string_view("\n\0", 2)) == std::string::npos, "a value ends with its line");
    if (value.find('\'') != std::string::npos) return;
    quoted += text("{}='{}'\n", name, value);
  }
  require(surely([&] { return launch::read_env_file(file_with(quoted)); }) == environment, "quoted values read back");
}

// Nothing is run. A script's interpreter is kept within the scratch directory, where it may be the script itself.
void check_program(const std::string& input) {
  std::string content = input;
  if (content.starts_with("#!")) {
    std::erase(content, '/');
    content.insert(2, scratch_directory() + "/");
  }
  const std::string path = file_with(content);
  const bool library = launch::is_native_library(path);
  require(!library || content.starts_with(ELFMAG), "only an ELF file is a library");
  require_same(launch::check_command(path), path, "a command is run as it was named");
  if (!library) return;
  launch::check_guest_library(path);
  require(content.find(wire::kDirectoryVariable) != std::string::npos, "only the guest library passes for it");
}

// With this machine's own header.
std::string library_seed() {
  Elf64_Ehdr header{};
  std::memcpy(&header, read_file("/proc/self/exe", sizeof header).value().data(), sizeof header);
  header.e_type = ET_DYN;
  header.e_phoff = sizeof header;
  header.e_phnum = 2;
  const std::string rest = text("/lib/ld-linux.so {}", wire::kDirectoryVariable);
  constexpr std::size_t kHeadBytes = sizeof header + 2 * sizeof(Elf64_Phdr);
  return bytes_of(header) + bytes_of(Elf64_Phdr{.p_type = PT_INTERP, .p_offset = kHeadBytes, .p_filesz = 16}) +
         bytes_of(Elf64_Phdr{.p_type = PT_LOAD, .p_filesz = kHeadBytes + rest.size()}) + rest;
}

// A stand-in for NVIDIA's program gives the input as its reply to everything.
void check_mps_reply(const std::string& input) {
  const Command stand_in{{"/bin/sh", "-c", "read -r _; exec /bin/cat \"$0\"", file_with(input)}};
  const std::vector<pid_t> servers = device::MpsControl(stand_in).servers().value();
  require(std::ranges::all_of(servers, [](pid_t pid) { return pid > 0; }), "no PID stands for a group of processes");
  const device::MpsV3 control(stand_in);
  require(control.chunk_sms("server") > 0, "a chunk can be divided by");
  require(control.client_environment("server", "a").contains("CUDA_MPS_SM_PARTITION"), "a client gets its partition");
}

void check_probe(const std::string& input) {
  const device::Probed probed = device::read_findings(input);
  require(probed.traits.size() <= split(input, "\n").size(), "a line names one card at most");
  require(device::read_findings("a warning\n" + input).traits.size() == probed.traits.size(),
          "other lines are skipped");
}

}  // namespace

Targets host_targets() {
  return {{"ledger", check_ledger, {ledger_seed()}},
          {"notices",
           check_notices,
           {bytes_of(wire::Notice{.kind = wire::NoticeKind::kActivity}) + "\nx\n" +
            bytes_of(wire::Notice{.kind = wire::NoticeKind::kAsk})}},
          {"env_file", check_env_file, {"\xef\xbb\xbf# a\r\nexport A=b # c\nB = \"d #e\"\nC='f'\n"}},
          {"program", check_program, {library_seed(), "#!input -x\n"}},
          {"mps_reply", check_mps_reply, {"41\n0\nserver,GPU-a,a,2,16,false,created,Dx1\n"}},
          {"probe", check_probe, {"gpu GPU-a 132 8 15 12\nswap GPU-a 1\nmps 0\n"}}};
}

}  // namespace tranche::fuzz
