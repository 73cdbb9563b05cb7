// tranche profile: a `run`, with a thread that moves the fence and measures.
#include "cli/profile.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "base/error.h"
#include "bench/files.h"
#include "cli/connect.h"
#include "cli/exit_status.h"
#include "cli/keeper.h"
#include "cli/output.h"
#include "cli/own_nvml.h"
#include "cli/profile_flags.h"
#include "cli/run.h"
#include "device/activity_meter.h"
#include "device/mig.h"
#include "policy/selection.h"
#include "profile/partition_rig.h"
#include "profile/profile_json.h"
#include "profile/report.h"
#include "profile/sizes.h"

namespace tranche::cli {
namespace {

constexpr Duration kUsualTimeToEnd = 10s;

// Of the cards that it may use, those with the most room first.
std::vector<model::GpuReport> candidates(const client::Client& client, const model::PartitionSpec& spec) {
  const std::vector<model::GpuReport> reports = client.gpus(std::nullopt);
  std::vector<policy::Card> cards;
  cards.reserve(reports.size());
  for (const model::GpuReport& report : reports) cards.push_back({.gpu = report.gpu});
  std::vector<model::GpuReport> selected;
  for (const policy::Card* card : policy::select_cards(spec, cards))
    selected.push_back(reports.at(card - cards.data()));
  std::ranges::stable_sort(selected, std::greater(), &model::GpuReport::unreserved_bytes);
  return selected;
}

// Puts the partition on the first that would admit it, which one in MIG mode or with pools would not. Failing that, the
// first is left to say why.
model::GpuReport place(const client::Client& client, model::Partition& partition, bool with_all_memory) {
  model::PartitionSpec& spec = partition.spec;
  const std::vector<model::GpuReport> cards = candidates(client, spec);
  const auto put_on = [&](const model::GpuReport& card) {
    spec.gpu_select = card.gpu.uuid;
    if (with_all_memory) spec.memory_limit = spec.memory_request = std::max(down_to_mib(card.unreserved_bytes), kGiB);
    return card;
  };
  for (const model::GpuReport& card : cards) {
    put_on(card);
    if (cards.size() == 1 || (card.gpu.layout.groups > 0 && client.advise(partition, 1).refusal.empty())) return card;
  }
  return put_on(cards.front());
}

void check_sizes(const std::vector<unsigned>& sizes, const model::Gpu& gpu) {
  if (gpu.layout.groups == 0) {
    fail(Code::kRefused, "GPU {} cannot be fenced, which profiling needs; see `tranche doctor`", gpu.index);
  }
  if (sizes.empty()) return;
  if (std::ranges::max(sizes) > gpu.layout.sms || profile::nearest_sizes(gpu.layout, sizes).size() < 2) {
    fail(Code::kInvalid, "--sms: GPU {} has {}; name sizes below that", gpu.index, gpu.layout.sms);
  }
}

class Profiler {
 public:
  Profiler(const Context& context, const client::Client& client, ProfileOptions options, const model::GpuReport& card)
      : context_(context), client_(client), options_(std::move(options)), gpu_(card.gpu) {
    profile_.command = context.command;
    profile_.simulated = card.simulated;
    profile_.card = {gpu_.model, gpu_.layout.sms, gpu_.layout.group_size, gpu_.usable_bytes,
                     policy::mig::known_profiles(gpu_)};
  }
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;
  ~Profiler() { finish(); }

  // The first fence turns on the guests' twins, through which they count.
  void prepare(const model::Partition& partition) {
    profile_.name = partition.name;
    rig_.emplace(client_, partition, gpu_, ended_);
    rig_->fence(gpu_.layout.group_size);
    rig_->fence(gpu_.layout.sms);
  }

  // NVML may start threads, which must have the keeper's signals blocked too.
  void start() {
    ask_the_card();
    std::vector<unsigned>& sizes = options_.plan.sizes;
    sizes = sizes.empty() ? profile::usual_sizes(gpu_.layout, profile_.card->profiles)
                          : profile::nearest_sizes(gpu_.layout, sizes);
    thread_ = std::thread([this] { work(); });
  }

  void finish() {
    ended_ = true;
    if (thread_.joinable()) thread_.join();
  }

  bool succeeded() const { return succeeded_; }
  bool stopped_it() const { return stopped_it_; }

 private:
  void ask_the_card() {
    try {
      const auto nvml = open_nvml(context_);
      std::vector<model::Gpu> gpus = nvml->gpus();
      std::erase_if(gpus, [&](const model::Gpu& gpu) { return gpu.uuid != gpu_.uuid; });
      if (gpus.empty()) return;
      nvml_ = nvml;
      rig_->meter_with([meter = std::make_shared<device::ActivityMeter>(*nvml, gpus)] {
        const std::optional<double> percent = meter->read().front().dram_bandwidth;
        return percent ? std::optional(*percent / 100) : std::nullopt;
      });
      if (auto profiles = device::Mig(*nvml).profiles(gpus.front()); !profiles.empty()) {
        profile_.card->profiles = std::move(profiles);
      }
    } catch (const Error& error) {
      tell(error.what());  // the speeds need no NVML
    }
  }

  void work() {
    try {
      measure();
      succeeded_ = true;
      if (options_.stop) return stop();
      if (!ended_) tell("the command goes on with the whole card, and may be ended now");
      follow_memory();
    } catch (const Error& error) {
      succeeded_ = false;
      tell(error.what());
      give_up();
    }
  }

  void measure() {
    tell(text("once its launches keep a steady pace, it will be measured at {} sizes", options_.plan.sizes.size()));
    const std::vector<profile::Round> rounds = sweep(*rig_, options_.plan);
    rig_->stop_counting();
    if (rig_->launches() == 0)
      fail(Code::kRefused, "there is no profile, since the command launched nothing on the GPU");
    if (rounds.empty()) {
      fail(Code::kRefused,
           "there is no profile, since the command ended before it had kept a steady pace through every size; let it "
           "run for longer, or use fewer --sms, a shorter --dwell or a wider --tolerance");
    }
    profile_.peak_bytes = rig_->peak_bytes();
    profile_.notes = rig_->doubts();
    summarise(options_.plan, rounds, profile_);
    save();
    if (options_.format == ProfileOptions::Format::kJson) print(encode(profile_, options_.keep));
    if (options_.format == ProfileOptions::Format::kTable) show(describe(profile_, options_.keep));
  }

  // An evaluation or a checkpoint may take more than the steps did.
  void follow_memory() {
    while (rig_->next()) std::this_thread::sleep_for(20ms);
    if (rig_->peak_bytes() == profile_.peak_bytes) return;
    profile_.peak_bytes = rig_->peak_bytes();
    tell(text("its peak memory rose to {} afterwards", approximate(rig_->peak_bytes())));
    save();
  }

  void give_up() {
    rig_->stop_counting();
    if (ended_) return;
    if (options_.stop) return stop();
    try {
      client_.resize(profile_.name, {.compute_limit = std::optional(kWholeShare)});
    } catch (const Error& error) {
      tell(text("{} may still be fenced: {}", profile_.name, error.what()));
    }
  }

  // The keeper passes it on, in the way that is safe under MPS.
  void stop() {
    stopped_it_ = !ended_;
    if (!stopped_it_) return;
    kill(getpid(), SIGTERM);
    if (!wait_until(kUsualTimeToEnd, [this] { return ended_.load(); }))
      tell(text("the command has not ended on SIGTERM; wait for it, or use `tranche delete {}`", profile_.name));
  }

  void save() const {
    if (options_.out) bench::write_output(*options_.out, encode(profile_, options_.keep));
  }

  static void show(const profile::Report& report) {
    print(report.title + "\n\n");
    for (const Table& table : {report.curve, report.instances}) {
      if (table.empty()) continue;
      print(table, false);
      print("\n");
    }
    print(join(report.conclusions, "\n") + "\n");
  }

  const Context& context_;
  const client::Client& client_;
  ProfileOptions options_;
  model::Gpu gpu_;
  profile::Profile profile_;
  std::atomic<bool> ended_ = false;
  std::shared_ptr<device::Nvml> nvml_;  // outlives the rig's meter
  std::optional<profile::PartitionRig> rig_;
  bool succeeded_ = false;
  bool stopped_it_ = false;
  std::thread thread_;
};

}  // namespace

int profile_command(const Context& context, const ProfileFlags& flags) {
  ProfileOptions options = read_profile_flags(flags);
  RunFlags run_flags = flags.run;
  run_flags.memory = flags.run.memory.value_or("100%");
  run_flags.isolation = "mps";  // only this tier has fences
  Launch launch = read_launch(context, run_flags);

  const client::Client client = connect(context);
  const model::GpuReport card = place(client, launch.partition, !flags.run.memory);
  check_sizes(options.plan.sizes, card.gpu);

  Profiler profiler(context, client, std::move(options), card);
  const int status =
      run_launch(context, client, launch,
                 {.on_admission = [&](const model::Partition& partition) { profiler.prepare(partition); },
                  .on_start = [&] { profiler.start(); },
                  .on_end = [&] { profiler.finish(); }});
  // A program that handles SIGTERM exits with whatever it likes.
  const bool terminated = !WIFSIGNALED(status) || WTERMSIG(status) == SIGTERM;
  if (status != 0 && !(terminated && profiler.stopped_it())) return end_like(status);
  return profiler.succeeded() ? 0 : exit_status(Code::kRefused, true);
}

}  // namespace tranche::cli
