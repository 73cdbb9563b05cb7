#include "sim/machine/machine.h"

#include <sys/mman.h>

#include <cstdlib>
#include <memory>
#include <stdexcept>

namespace tranche::sim {
namespace {

constexpr std::uint64_t kLayoutVersion = 1;
constexpr const char* kStateFile = "cards";

// A new owner takes the first lock, clears the slot and only then takes the second, which is the one that readers ask
// about. They therefore never credit it with its predecessor's memory.
off_t claim_byte(unsigned slot) { return 2 * static_cast<off_t>(slot); }
off_t alive_byte(unsigned slot) { return claim_byte(slot) + 1; }
off_t holder_byte(unsigned share, Machine::Holder as) { return claim_byte(kSlots + share) + static_cast<off_t>(as); }

Health* map_health(const std::string& directory) {
  return map_common<std::array<Health, kMaxGpus>>(open_common_file(directory, "health").get(), directory + "/health")
      .data();
}

// Two processes that add at the same moment both see the excess and both step back, so each tries again after a pause
// of its own. For the same reason a refusal is believed only the second time.
template <typename Fits>
bool add_if_it_fits(std::atomic<std::uint64_t>& count, std::uint64_t bytes, Fits fits) {
  for (int refusals = 0; refusals < 2;) {
    if (fits(bytes)) {
      count += bytes;
      if (fits(0)) return true;
      count -= bytes;
    } else {
      ++refusals;
    }
    usleep(static_cast<useconds_t>(now_ns() % 64));
  }
  return false;
}

}  // namespace

// All zeros is a valid state, so creating it is one ftruncate, which any number of processes may repeat.
struct Machine::State {
  std::atomic<std::uint64_t> identity;
  std::atomic<unsigned> slots_reached;
  Activity activity[kMaxGpus];
  Holding holdings[kMaxGpus][kSlots];
  ShareTable shares;
};

Machine::Machine(Config config, int fd, State& state, Health* health)
    : config_(std::move(config)),
      fd_(fd),
      state_(state),
      health_(health),
      shares_(state.shares, config_.directory),
      mig_(config_),
      cgroups_(config_) {}

Machine& Machine::open(const Config& config) {
  static_assert(sizeof(State) == 1'444'504,
                "state directories outlast an upgrade, so more state needs a file of its own");
  make_directories(config.directory);
  const std::string path = config.directory + "/" + kStateFile;
  Fd file = open_common_file(config.directory, kStateFile);
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0) throw_errno("cannot open " + path);
  if (status.st_size == 0 && ftruncate(file.get(), sizeof(State)) != 0) throw_errno("cannot size " + path);
  const std::string mismatch = config.directory +
                               " holds other cards than TRANCHE_SIMULATE=" + environment("TRANCHE_SIMULATE") +
                               "; use another TRANCHE_SIM_DIR, or remove that one";
  if (status.st_size != 0 && status.st_size != sizeof(State)) throw std::runtime_error(mismatch);

  void* pages = mmap(nullptr, sizeof(State), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (pages == MAP_FAILED) throw_errno("cannot map " + path);
  auto& state = *static_cast<State*>(pages);
  const std::uint64_t identity = kLayoutVersion << 16U | config.model_number << 8U | static_cast<unsigned>(config.gpus);
  std::uint64_t found = 0;
  if (!state.identity.compare_exchange_strong(found, identity) && found != identity) {
    munmap(pages, sizeof(State));
    throw std::runtime_error(mismatch);
  }

  // The program may change its working directory later.
  Config anchored = config;
  const std::unique_ptr<char, void (*)(void*)> absolute(realpath(config.directory.c_str(), nullptr), std::free);
  if (absolute) anchored.directory = absolute.get();
  return *new Machine(anchored, file.release(), state, map_health(config.directory));
}

Machine& Machine::open_existing(const std::string& directory) {
  // Left open, for the sake of the caller's locks.
  const int fd = ::open((directory + "/" + kStateFile).c_str(), O_RDONLY | O_CLOEXEC);
  std::uint64_t identity = 0;
  if (pread(fd, &identity, sizeof identity, 0) != sizeof identity || identity >> 16U != kLayoutVersion) {
    throw std::runtime_error("\"" + directory + "\" holds no simulated cards; check TRANCHE_SIM_DIR");
  }
  return open(Config::of_cards(identity >> 8U & 0xffU, static_cast<int>(identity & 0xffU), directory));
}

void Machine::join(const std::vector<Site>& sites) {
  claim_slot();
  for (const Site& site : sites) {
    // Whoever removes an instance looks at the seats under this lock.
    const auto lock = site.is_card() ? nullptr : std::make_unique<Mig::Lock>(mig_);
    const std::optional<Shape> shape = mig_.shape(site);
    if (!shape) throw std::runtime_error(config_.uuid_text(site) + " has gone in a change of the MIG layout");
    mig_.card(site.gpu).seats[slot_] = Seat::at(site);
    own_places_[site.gpu] = {site, *shape};
  }
}

bool Machine::keeps_seat(int gpu) const {
  const MigCard& card = mig_.card(gpu);
  return card.seats[slot_].load().state == Seat::kTaken && card.enabled != own_site(gpu).is_card();
}

bool Machine::is_open(const Site& site) const {
  for (unsigned slot = 0, end = state_.slots_reached; slot < end; ++slot) {
    const Seat seat = mig_.card(site.gpu).seats[slot];
    if (seat.state == Seat::kTaken && site.contains(seat.site(site.gpu)) &&
        lock_on_byte(fd_, alive_byte(slot)).l_type != F_UNLCK) {
      return true;
    }
  }
  return false;
}

void Machine::claim_slot() {
  for (unsigned slot = 0; slot < kSlots; ++slot) {
    if (!lock_byte(fd_, F_SETLK, F_WRLCK, claim_byte(slot))) continue;
    slot_ = slot;
    for (int gpu = 0; gpu < config_.gpus; ++gpu) {
      Holding& holding = own(gpu);
      holding.process_bytes = holding.card_bytes = holding.mps_server = holding.contexts = holding.hits = 0;
      mig_.card(gpu).seats[slot] = Seat{};
    }
    cgroups_.enter(slot);
    raise_to(state_.slots_reached, slot + 1);
    if (lock_byte(fd_, F_SETLK, F_WRLCK, alive_byte(slot))) return;
  }
  throw std::runtime_error("all " + std::to_string(kSlots) + " process slots in " + config_.directory + " are taken");
}

Holding& Machine::holding(int gpu, unsigned slot) { return state_.holdings[gpu][slot]; }

Holding& Machine::own(int gpu) { return holding(gpu, slot_); }

Health& Machine::health(int gpu) { return health_[gpu]; }

Activity& Machine::activity(int gpu) { return state_.activity[gpu]; }

std::uint64_t Machine::sum_used(const Site& site, bool exact) const {
  const Site bank{site.gpu, site.instance};
  const MigCard& card = mig_.card(site.gpu);
  std::uint64_t sum = 0;
  for (unsigned slot = 0, end = state_.slots_reached; slot < end; ++slot) {
    const auto& bytes = state_.holdings[site.gpu][slot].card_bytes;
    if (bytes == 0) continue;
    const Seat seat = card.seats[slot];
    if (seat.state == Seat::kLostInReboot || !bank.contains(seat.site(site.gpu))) continue;
    if (!exact || lock_on_byte(fd_, alive_byte(slot)).l_type != F_UNLCK) sum += bytes;
  }
  // Shares come second: exporting adds a share before it lowers the slot, so this order never misses the memory.
  return sum + shares_.bytes_in(bank, exact);
}

std::uint64_t Machine::used_bytes(const Site& site) const {
  const MigProfile* profile = site.is_card() ? nullptr : mig_.profile(site.gpu, site.instance);
  return std::min(sum_used(site, true), profile != nullptr ? profile->mib * kMiB : config_.model->usable_bytes());
}

bool Machine::has_room(int gpu, std::uint64_t bytes) const {
  const Site& site = own_site(gpu);
  const std::uint64_t usable = own_shape(gpu).usable_bytes;
  return bytes <= usable && (sum_used(site, false) <= usable - bytes || sum_used(site, true) <= usable - bytes);
}

bool Machine::take(int gpu, std::uint64_t bytes) {
  return add_if_it_fits(own(gpu).card_bytes, bytes, [&](std::uint64_t more) { return has_room(gpu, more); });
}

std::optional<Cgroups::Limited> Machine::own_limit(int gpu) const {
  return own_site(gpu).is_card() ? cgroups_.nearest_limit(cgroups_.lineage_in(slot_), gpu) : std::nullopt;
}

std::uint64_t Machine::used_by(Cgroups::Id cgroup, int gpu) const {
  std::uint64_t sum = 0;
  for (const ProcessUse& use : processes(gpu)) {
    const auto limited = cgroups_.nearest_limit(cgroups_.lineage_in(use.slot), gpu);
    if (limited && limited->cgroup == cgroup) sum += use.bytes;
  }
  return sum;
}

bool Machine::attribute(int gpu, std::uint64_t bytes) {
  const std::optional<Cgroups::Limited> limited = own_limit(gpu);
  return add_if_it_fits(own(gpu).process_bytes, bytes, [&](std::uint64_t more) {
    return !limited || used_by(limited->cgroup, gpu) + more <= limited->limit.hard_bytes;
  });
}

std::vector<ProcessUse> Machine::processes(int gpu) const {
  std::vector<ProcessUse> found;
  for (unsigned slot = 0, end = state_.slots_reached; slot < end; ++slot) {
    const Holding& holding = state_.holdings[gpu][slot];
    if (holding.process_bytes == 0 && holding.contexts == 0 && holding.mps_server == 0) continue;
    const struct flock lock = lock_on_byte(fd_, alive_byte(slot));
    const Seat seat = mig_.card(gpu).seats[slot];
    if (lock.l_type != F_UNLCK && seat.state != Seat::kLostInReboot)
      found.push_back({lock.l_pid, holding.process_bytes, holding.mps_server, holding.contexts, holding.hits != 0, slot,
                       seat.site(gpu)});
  }
  for (unsigned index = 0, end = state_.shares.reached; index < end; ++index) {
    const ShareTable::Entry& share = state_.shares.entries[index];
    if (share.bytes == 0 || Site::of_bank(share.bank).gpu != gpu ||
        lock_on_byte(fd_, holder_byte(index, Holder::kCreator)).l_type != F_UNLCK ||
        shares_.newest_export_is_open(index))
      continue;
    const struct flock heir = lock_on_byte(fd_, holder_byte(index, Holder::kImporter));
    for (ProcessUse& use : found) {
      if (heir.l_type != F_UNLCK && use.pid == heir.l_pid) use.bytes += share.bytes;
    }
  }
  return found;
}

void Machine::hold_share(unsigned index, Holder as) {
  const std::lock_guard lock(holds_mutex_);
  if (++holds_[holder_byte(index, as)] == 1) lock_byte(fd_, F_SETLK, F_RDLCK, holder_byte(index, as));
}

void Machine::drop_share(unsigned index, Holder as) {
  const std::lock_guard lock(holds_mutex_);
  if (--holds_[holder_byte(index, as)] == 0) lock_byte(fd_, F_SETLK, F_UNLCK, holder_byte(index, as));
}

}  // namespace tranche::sim
