#include "kube/plugin.h"

#include <unistd.h>

#include <algorithm>

#include "base/file.h"
#include "base/log.h"
#include "kube/services/inquiries.h"
#include "model/codec.h"

namespace tranche::kube {
namespace {

using model::Verdict;

constexpr Duration kRound = 1s;
constexpr Duration kDaemonsLeave = 30s;  // a restart of the daemon withdraws nothing

// Turns a step's failure into a check, so that the others still run.
void checking(const char* name, std::vector<model::Check>& checks, const std::function<void()>& step) {
  try {
    step();
  } catch (const std::exception& error) {
    checks.push_back({name, Verdict::kFailed, error.what()});
  }
}

bool kubelet_holds(const Lodging& lodging) {
  const std::optional<Holder> holder = holder_of(lodging.allotment.devices);
  return holder && holder->space == lodging.partition.tenant && holder->pod == lodging.partition.spec.pod->name;
}

}  // namespace

void Plugin::run(const sigset_t& ending) {
  const Fd lock = open_file(context_.site.state.plugin_lock(), O_RDWR | O_CREAT);
  if (!wait_until(30s, [&] { return try_lock(lock); })) fail(Code::kRefused, "another plugin runs on this node");
  context_.pods.start();
  node_.start();
  const Sweep::Services services{kubelet_holds, [this](const Json& claim) { dra_.prepare(claim); }};
  repeat_forever("sweep", kRound, [sweep = std::make_shared<Sweep>(context_, services)] {
    sweep->run();
    std::this_thread::sleep_for(kRound);
  });

  for (timespec pause{}; sigtimedwait(&ending, nullptr, &pause) < 0;) {
    const std::optional<cluster::Objects> nodes = node_.objects();
    try {
      if (nodes && !nodes->empty()) round(*nodes->begin()->second);
    } catch (const std::exception& error) {
      log_line(error.what());
    }
    pause = reported_.empty() ? timespec{0, 100'000'000} : timespec{kRound / 1s, 0};
  }
  try {
    leave();
  } catch (const std::exception& error) {
    log_line(error.what());
  }
  _exit(0);
}

void Plugin::round(const Json& node) {
  Checks checks;
  if (!hear_daemon(checks)) return;
  checking("settings", checks, [&] {
    const Settings settings = load_settings();
    nvidia_ = load_nvidia_config(settings, node);
    settings_ = settings;
  });
  Catalogue catalogue;
  // What the API server turns out not to keep changes what can be offered.
  for (bool settled = false; !std::exchange(settled, true);) {
    Checks own;
    catalogue = make_offers(node, own);
    context_.set_offers(catalogue.offers);
    checking("DRA", own, [&] {
      settled = slices_.publish(catalogue.offers, node);
      if (catalogue.has(Way::kDra)) own.push_back(check_gates(slices_.gates()));
    });
    if (settled) checks.insert(checks.end(), own.begin(), own.end());
  }
  serve(catalogue, checks);
  if (catalogue.offers.empty() && !any_failed(checks))
    checks.push_back({"GPUs", Verdict::kFailed, "none can be offered"});
  checking("labels", checks, [&] {
    const std::vector<std::string> changed = publisher_.publish_labels(node_labels(catalogue.offers), node);
    if (changed.empty()) return;
    checks.push_back({"labels", Verdict::kWarning,
                      text("something else, such as GPU Feature Discovery, has changed {}; keep that off this node",
                           join(changed, ", "))});
  });
  report(checks, node);
  if (catalogue.daemon_is_outdated) context_.lodgings.end_daemon_if_idle();
}

// False while there is nothing to go on yet.
bool Plugin::hear_daemon(Checks& checks) {
  try {
    cards_ = context_.daemon.gpus_without_activity();
    lodgings_ = context_.lodgings.all();
    heard_ = Clock::now();
    return true;
  } catch (const Error& error) {
    status_.set_trouble(error.what());
    if (Clock::now() - heard_ < kDaemonsLeave) return false;
    checks.push_back({"daemon", Verdict::kFailed, error.what()});
    for (model::GpuReport& card : cards_) card.gpu.obstacle = "the daemon does not answer";
    return true;
  }
}

Catalogue Plugin::make_offers(const Json& node, Checks& checks) {
  if (!settings_) return {};
  Circumstances circumstances{nvidia_, has_mig_manager(node), slices_.gates().partitionable_devices};
  for (const Lodging& one : lodgings_)
    circumstances.terms.insert(one.allotment.terms.begin(), one.allotment.terms.end());
  Catalogue catalogue = make_catalogue(cards_, *settings_, circumstances);
  checks = catalogue.checks;
  rivals_ = find_rivals(kDevicePlugins, kPluginRegistry);
  checks.push_back(yield_to(rivals_, catalogue.offers));
  if (!runtime_config_.is_object() || Clock::now() >= runtime_due_) {
    // A runtime that is restarting says nothing, which changes nothing.
    if (Json config = runtime_config(context_.site.cri_socket); config.is_object()) runtime_config_ = std::move(config);
    runtime_due_ = Clock::now() + 30s;
  }
  checks.push_back(check_cdi(cluster::string_at(node, {"status", "nodeInfo", "containerRuntimeVersion"}),
                             runtime_config_, context_.site.cdi_on_host));
  if (checks.back().verdict == Verdict::kFailed) {
    catalogue.offers.clear();
    runtime_due_ = {};
  }
  return catalogue;
}

// A way is served for as long as pods have GPUs by it, so that their containers can restart and end.
void Plugin::serve(const Catalogue& catalogue, Checks& checks) {
  const auto is_in_use = [&](Way way) {
    return catalogue.has(way) ||
           std::ranges::any_of(lodgings_, [&](const Lodging& one) { return one.allotment.way == way; });
  };
  checking("kubelet, for DRA", checks, [&] {
    if (const auto check = dra_.sync(is_in_use(Way::kDra) && rivals_.dra_driver.empty())) checks.push_back(*check);
  });
  std::set<std::string> wanted;
  for (const Offer& offer : catalogue.offers) wanted.insert(offer.resource);
  for (const Lodging& lodging : lodgings_) {
    if (lodging.allotment.way == Way::kDevicePlugin) wanted.insert(lodging.allotment.source);
  }
  wanted.erase("");
  std::erase_if(resources_,
                [&](const auto& entry) { return !wanted.contains(entry.first) && !rivals_.has(entry.first); });
  for (const std::string& resource : wanted) resources_.try_emplace(resource, context_, resource);
  for (auto& [resource, service] : resources_)
    rivals_.has(resource) ? service.stand_by() : checks.push_back(service.sync());
  has_fractions_ = catalogue.has(Way::kAnnotations);
  if (is_in_use(Way::kAnnotations)) checks.push_back(nri_.sync());
}

void Plugin::report(const Checks& checks, const Json& node) {
  if (const std::string now = model::encode(checks); now != reported_) {
    for (const model::Check& check : checks)
      log_line(text("{}: {}: {}", check.name, word(check.verdict), check.detail));
    reported_ = now;
    replace_file(context_.site.state.plugin_checks(), now);
  }
  const auto failed = std::ranges::find(checks, Verdict::kFailed, &model::Check::verdict);
  status_.set_trouble(failed == checks.end() ? "" : text("{}: {}", failed->name, failed->detail));
  publisher_.publish_conditions(checks, has_fractions_, node);
}

// The sockets go first, so that the kubelet and a successor see no stale one.
void Plugin::leave() {
  dra_.sync(false);
  resources_.clear();
  const Json node = context_.api.get(cluster::node_path(context_.site.node));
  if (cluster::string_at(node, {"metadata", "labels", kEnabledLabel}) == "true")
    return publisher_.publish_conditions({{"plugin", Verdict::kFailed, "it has stopped"}}, has_fractions_, node);
  log_line("this node is no longer Tranche's, so its slices, labels and conditions go");
  slices_.publish({}, node);
  publisher_.publish_labels({}, node);
  publisher_.publish_conditions({}, false, node);
  remove_tree(context_.site.state.plugin_checks());
}

}  // namespace tranche::kube
