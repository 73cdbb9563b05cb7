// The verb `rightsize`, which needs no daemon when it is given another source.
#pragma once

#include "cli/verbs.h"

namespace tranche::cli {

struct RightsizeFlags {
  std::vector<std::string> from, match, headers, untrusted;
  Flag prometheus, window, end, token_file, user, password_file, ca_file, timeout, retries;
  Flag interval, date_order, group_by, gpu_memory, min_data, price, output, html, maintenance_window;
  bool apply = false, lower_limits = false, kubernetes = false;
};

int rightsize_fleet(const Context& context, const RightsizeFlags& flags);

}  // namespace tranche::cli
