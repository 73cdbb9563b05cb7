#include "control/mps_pools.h"

#include "base/error.h"

namespace tranche::control {
namespace {

// Servers take turns, so SM partitions have one in common.
constexpr const char* kCommonServer = "p0";

// A pool's own name may be too long for a socket's path.
std::string label_of(const model::Pool& pool) { return text("p{}", pool.number); }

void set_up_partitions(const device::MpsV3& mps, const CardPools& card) {
  device::MpsSetup setup{card.timeslice, {{.name = kCommonServer, .gpus = {card.uuid}}}};
  mps.apply(setup);
  const unsigned chunk_sms = mps.chunk_sms(kCommonServer);
  unsigned sms = 0;
  for (const model::Pool& pool : card.pools) {
    sms += pool.layout.sms;
    if (pool.layout.sms % chunk_sms != 0) {
      fail(Code::kRefused, "mps.pools.{}.sms is {}, but GPU {} gives them in chunks of {}", pool.spec.name,
           pool.layout.sms, pool.gpu, chunk_sms);
    }
    setup.servers.front().partitions.push_back({label_of(pool), card.uuid, pool.layout.sms / chunk_sms});
  }
  try {
    mps.apply(setup);
  } catch (const Error& error) {
    fail(error.code(), "mps.pools: those on GPU {} come to {} SMs, which may be more than it has in whole chunks: {}",
         card.pools.front().gpu, sms, error.what());
  }
}

void set_up_servers(const device::MpsV3& mps, const CardPools& card) {
  device::MpsSetup setup{card.timeslice};
  for (const model::Pool& pool : card.pools)
    setup.servers.push_back({label_of(pool), {card.uuid}, pool.spec.locality_domains, pool.spec.weight});
  mps.apply(setup);
}

}  // namespace

std::string set_up_pools(const device::MpsV3& mps, const CardPools& card) {
  if (card.pools.empty()) fail(Code::kRefused, "the configuration has no pools for {}", card.uuid);
  const bool is_split = card.pools.front().spec.sms.has_value();
  is_split ? set_up_partitions(mps, card) : set_up_servers(mps, card);
  std::string listing;
  for (const model::Pool& pool : card.pools) {
    const Environment environment =
        is_split ? mps.client_environment(kCommonServer, label_of(pool)) : mps.client_environment(label_of(pool));
    for (const auto& [name, value] : environment) listing += text("{} {}={}\n", pool.spec.name, name, value);
  }
  return listing;
}

Environment pool_environment(const std::string& listing, const std::string& pool) {
  Environment environment;
  const std::size_t start = pool.size() + 1;
  for (const std::string& line : split(listing, "\n")) {
    if (const std::size_t equals = line.find('='); line.starts_with(pool + " ") && equals != std::string::npos)
      environment[line.substr(start, equals - start)] = line.substr(equals + 1);
  }
  return environment;
}

}  // namespace tranche::control
