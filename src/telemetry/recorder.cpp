#include "telemetry/recorder.h"

#include <algorithm>

#include "base/file.h"

namespace tranche::telemetry {
namespace {

constexpr std::size_t kMostUnwritten = 10'000;  // 8 MiB

bool same(const model::Subject& a, const model::Subject& b) { return a.name == b.name && a.tenant == b.tenant; }

void merge(std::vector<Entry>& entries, const std::vector<Entry>& fresh) {
  for (std::size_t i = 0; i < fresh.size(); ++i) {
    const auto is_its = [&](const Entry& entry) { return same(entry.subject, fresh[i].subject); };
    // They mostly come in the same order each time.
    auto found =
        std::find_if(entries.begin() + static_cast<std::ptrdiff_t>(std::min(i, entries.size())), entries.end(), is_its);
    if (found == entries.end()) found = std::ranges::find_if(entries, is_its);
    Entry& entry = found != entries.end() ? *found : entries.emplace_back();
    entry.subject = fresh[i].subject;
    entry.tally.add(fresh[i].tally);
  }
}

}  // namespace

Recorder::Recorder(std::string path, std::uint64_t most_bytes, std::function<void(const std::string&)> warn)
    : path_(std::move(path)), most_bytes_(most_bytes), warn_(std::move(warn)) {}

void Recorder::add(Duration time, std::vector<Entry> entries) {
  worker_.post([this, seconds = time / 1s, fresh = std::move(entries)] {
    const std::int64_t step = seconds - seconds % kTiers.front().step_seconds;
    if (!unwritten_.contains(step)) write();
    merge(unwritten_[step], fresh);
    while (unwritten_.size() > 1 && unwritten_.size() * fresh.size() > kMostUnwritten)
      unwritten_.erase(unwritten_.begin());
  });
}

void Recorder::keep_tenants(const std::set<std::string>& tenants) {
  worker_.post([this, census = Census{tenants, timestamp()}] {
    for (auto& [step, entries] : unwritten_) {
      for (Entry& entry : entries) entry.subject.tenant = census.name_for(entry.subject.tenant);
    }
    if (exists(path_)) censuses_.push_back(census);
    write();
  });
}

void Recorder::flush() {
  const auto finish = [this] {
    write();
    if (archive_) archive_->checkpoint();
  };
  worker_.ask(finish).wait();
}

Archive& Recorder::archive() {
  if (archive_ && !exists(path_)) archive_.reset();
  if (!archive_) archive_.emplace(path_);
  return *archive_;
}

void Recorder::write() {
  if (unwritten_.empty() && censuses_.empty()) return;
  try {
    guarded([&] {
      // Before the write, since that may be what makes room for it.
      if (const std::int64_t now = since_epoch() / 1s; std::abs(now - thinned_at_) >= kTiers.front().step_seconds) {
        archive().thin(now, most_bytes_);
        thinned_at_ = now;
      }
      disown();  // first, since what is unwritten may be of a tenant that has come since
      archive().write(unwritten_);
      unwritten_.clear();
    });
    warned_.clear();
  } catch (const Error& error) {
    if (std::exchange(warned_, error.what()) != error.what()) warn_(warned_);
  }
  behind_ = !warned_.empty();
}

void Recorder::disown() {
  for (; !censuses_.empty(); censuses_.pop_front()) {
    for (const std::string& tenant : archive().tenants()) {
      const std::string name = censuses_.front().name_for(tenant);
      if (name != tenant) archive().rename_tenant(tenant, name);
    }
  }
}

std::string Recorder::Census::name_for(const std::string& tenant) const {
  const bool stays = tenant.empty() || tenant.ends_with(')') || tenants.contains(tenant);
  return stays ? tenant : text("{} (gone {})", tenant, time);
}

Recorder::Turn::Turn(Recorder& recorder, const std::string& asker) : recorder_(recorder), asker_(asker) {
  std::unique_lock lock(recorder_.askers_mutex_);
  recorder_.answered_.wait(lock, [this] { return recorder_.askers_.insert(asker_).second; });
}

Recorder::Turn::~Turn() {
  const std::lock_guard lock(recorder_.askers_mutex_);
  recorder_.askers_.erase(asker_);
  recorder_.answered_.notify_all();
}

}  // namespace tranche::telemetry
