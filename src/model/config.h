// The operator's settings for a daemon.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "model/gpu.h"
#include "model/names.h"
#include "model/pool.h"
#include "model/tenant.h"

namespace tranche::model {

inline constexpr Duration kLongestStopGrace = 10min;
inline constexpr Duration kLongestSuspendDrain = 5min;

// Memory that no partition is given, for a display or for programs outside Tranche.
struct Reserve {
  std::optional<std::string> gpus;  // a selector; none is every card
  Size size;
  std::string place;  // in the configuration
};

struct Selector {
  std::optional<std::string> gpus;  // none is every card
  std::string place;                // in the configuration
};

struct GatewaySettings {
  std::string account = "nobody";  // under a daemon of root's
  std::uint64_t max_body_bytes = 16 * kMiB;
  unsigned max_connections = 16384;
};

struct Config {
  std::vector<Tenant> tenants{{kDefaultTenant}};
  Duration stop_grace = 10s;                 // between SIGTERM and SIGKILL
  Duration borrowers_window = 1ms;           // the GPU time that each stream of a borrower may have in flight
  Duration suspend_drain = 10s;              // for the GPU work of a partition that is being suspended
  Size suspend_budget = Share::percent(50);  // of the host's memory, for all suspended partitions
  std::optional<Size> suspend_pinned;        // beside that, for copies that stay pinned after a resume
  Duration suspend_turn = 5s;                // that a busy model keeps its memory while another's requests wait for it
  bool zero_memory = false;
  Duration sample_interval = 1s;
  std::uint64_t history_bytes = 256 * kMiB;
  Packing placement = Packing::kPack;
  std::vector<Reserve> reserves;
  std::optional<std::string> cdi_directory;
  GatewaySettings gateway;
  bool mps_multi_user = false;           // one MPS server for all accounts, which gives up isolation between them
  std::optional<std::string> yaml = "";  // the text that it was read from, unless it only stands in for a bad one
  std::vector<Selector> mig_gpus;        // whose MIG mode and instances Tranche may change
  MpsSettings mps;
};

// For each GPU, the largest reserve that names it. One that names no GPU, or is larger than one, is refused.
std::vector<std::uint64_t> reserves_on(const Config& config, const std::vector<Gpu>& gpus);

// For each GPU, whether it is handed over for MIG. A selector that names no GPU is refused.
std::vector<bool> handed_over(const Config& config, const std::vector<Gpu>& gpus);

// `source` names the text in errors.
Config parse_config(const std::string& yaml, const std::string& source);
Config read_config(const std::string& path);

}  // namespace tranche::model
