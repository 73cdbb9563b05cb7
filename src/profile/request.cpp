#include "profile/request.h"

#include <algorithm>

#include "model/tenant.h"
#include "policy/mig/search.h"
#include "profile/profile_json.h"

namespace tranche::profile {
namespace {

using model::Field;
using policy::mig::CardType;
using policy::mig::Workload;

constexpr unsigned kMostCards = 64;

// What profiles are relative to. A stream has no directory of its own.
std::string directory_of(const std::string& path) {
  const std::string directory = path.substr(0, path.rfind('/') + 1);
  const bool is_stream = path == "/dev/stdin" || directory == "/dev/fd/" || directory == "/proc/self/fd/";
  return is_stream ? "" : directory;
}

Profile find_profile(const Field& field, const std::string& directory, const Loader& load) {
  if (!field.is_scalar()) return read_profile(field);
  return field.parse([&](const std::string& name) {
    if (name == "-") fail(Code::kInvalid, "a profile cannot come from standard input; name its file");
    return read_profile(load(name.starts_with('/') ? name : directory + name).root());
  });
}

std::vector<std::string> read_selectors(const std::optional<Field>& gpus) {
  const std::optional<Field> count = gpus ? gpus->find("count") : std::nullopt;
  const std::optional<Field> select = gpus ? gpus->find("select") : std::nullopt;
  const unsigned wanted = count ? count->integer(1U, kMostCards) : 1;
  std::vector<std::string> selectors;
  if (!select) {
    for (unsigned index = 0; index < wanted; ++index) selectors.push_back(std::to_string(index));
    return selectors;
  }
  for (const Field& item : select->is_scalar() ? std::vector{*select} : select->items()) {
    const auto index = parse_integer<unsigned>(item.string());
    const std::string selector = index ? std::to_string(*index) : item.string();
    const bool uuid = selector.starts_with("GPU-") && selector.size() > 4 &&
                      selector.find_first_not_of("0123456789abcdef-", 4) == std::string::npos;
    if (!index && !uuid)
      item.reject(text("{} is not a GPU's index or UUID; a model goes in gpus.model", quote(selector)));
    if (std::ranges::count(selectors, selector) > 0) item.reject("this GPU is given twice; keep one");
    selectors.push_back(selector);
    if (selectors.size() > kMostCards) select->reject(text("there are over {}; name fewer", kMostCards));
  }
  if (selectors.empty()) select->reject("there are none; name at least one GPU");
  if (count && wanted != selectors.size())
    count->reject(text("select names {}; remove one of the two", selectors.size()));
  return selectors;
}

CardType choose_card(const Field& root, const std::optional<Field>& gpus, const std::vector<Profile>& profiles) {
  const std::optional<Field> name = gpus ? gpus->find("model") : std::nullopt;
  // A card's own figures are better than those of its model.
  for (const Profile& profile : profiles) {
    if (profile.card && (!name || lower(name->string()) == lower(profile.card->model))) return *profile.card;
  }
  if (!name) root.reject("no profile names its GPU; add a model, as in `gpus: {model: h100}`");
  std::optional<CardType> card = policy::mig::known_card(name->string());
  if (!card) {
    name->reject(
        text("{} is not a known model, such as a100-40, a100-80, h100, h200 or l4; leave it out to use the "
             "card that the profiles were measured on",
             quote(name->string())));
  }
  return std::move(*card);
}

Share read_part(const Field& field) {
  const Share share = field.parse(parse_share);
  if (share > kWholeShare) field.reject(text("{} is over 100%", spell(share)));
  return share;
}

std::uint64_t read_memory(const Field& field, const Profile& profile, Request& request) {
  const std::optional<Field> memory = field.find("memory");
  if (!memory) {
    if (!profile.peak_bytes) field.reject("its profile has no peak memory; add its need, as in `memory: 18Gi`");
    return memory_to_ask(*profile.peak_bytes, request.card);
  }
  const std::uint64_t bytes = memory->parse(parse_bytes);
  if (bytes > 1024 * request.card.usable_bytes) memory->reject("this is far more than a card has; check its unit");
  if (bytes < profile.peak_bytes.value_or(0)) {
    request.warnings.push_back(
        text("{}: this is below its peak of {}", memory->place(), approximate(*profile.peak_bytes)));
  }
  return bytes;
}

Workload read_workload(const Field& field, const Profile& profile, Request& request) {
  const CardType& card = request.card;
  Workload workload{
      .name = field["name"].parse(model::parse_name), .tenant = model::kDefaultTenant, .curve = profile.curve};
  if (std::ranges::count(request.workloads, workload.name, &Workload::name) > 0) {
    field["name"].reject(text("another workload is called {}; rename one", workload.name));
  }
  if (profile.card ? profile.card->sms != card.sms : profile.curve.points.back().sms > card.sms) {
    field["profile"].reject(text("it is for a card of {} SMs, but {} has {}; profile it on that card",
                                 profile.card ? profile.card->sms : profile.curve.points.back().sms, quote(card.model),
                                 card.sms));
  }
  if (profile.card && profile.card->model != card.model &&
      profile.card->usable_bytes / kGiB != card.usable_bytes / kGiB) {
    request.warnings.push_back(text("{} was measured on {}, and its curve on {} may differ", workload.name,
                                    quote(profile.card->model), quote(card.model)));
  }
  if (const auto tenant = field.find("tenant")) workload.tenant = tenant->parse(model::parse_name);
  if (const auto trust = field.find("trust")) workload.trust = trust->parse(model::parse_word<model::Trust>);
  if (const auto keep = field.find("keep")) workload.least_speed = fraction(read_part(*keep));
  if (const auto compute = field.find("compute")) workload.least_sms = read_part(*compute).of(card.sms);
  workload.memory_bytes = read_memory(field, profile, request);
  return workload;
}

}  // namespace

Request read_request(const std::string& path, const Loader& load) {
  const model::Document document = load(path);
  const Field root = document.root();
  if (root.find("kind")) {
    root.reject(
        "this is a manifest or a profile; list the profiles in a file of their own, as in "
        "`workloads: [{name: train, profile: train.json}]`");
  }
  root.allow({"gpus", "workloads"});
  const std::optional<Field> gpus = root.find("gpus");
  if (gpus) gpus->allow({"count", "select", "model"});

  const std::vector<Field> items = root["workloads"].items();
  if (items.empty() || items.size() > policy::mig::kMostWorkloads) {
    root["workloads"].reject(text("there are {}, and a search takes 1 to {}{}", items.size(),
                                  policy::mig::kMostWorkloads,
                                  items.empty() ? "" : "; split the workloads and the cards between files"));
  }
  std::vector<Profile> profiles;
  for (const Field& item : items) {
    item.allow({"name", "profile", "tenant", "trust", "memory", "keep", "compute"});
    profiles.push_back(find_profile(item["profile"], directory_of(path), load));
  }

  Request request{.card = choose_card(root, gpus, profiles), .gpus = read_selectors(gpus)};
  for (std::size_t i = 0; i < items.size(); ++i) {
    request.workloads.push_back(read_workload(items[i], profiles[i], request));
    request.simulated = request.simulated || profiles[i].simulated;
  }
  return request;
}

}  // namespace tranche::profile
