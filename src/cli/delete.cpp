// tranche delete: stops and removes a partition, or removes a tenant.
#include "cli/connect.h"
#include "cli/output.h"

namespace tranche::cli {

int erase(const Context& context, const std::string& object) {
  const std::size_t slash = object.find('/');
  const bool is_tenant =
      slash != std::string::npos && model::index_of_word(object.substr(0, slash), {"partition", "tenant"}) == 1;
  const std::string name = model::parse_name(object.substr(slash + 1));
  const client::Client client = connect(context);
  is_tenant ? client.remove_tenant(name) : client.remove_partition(name);
  print(text("{}/{} deleted\n", is_tenant ? "tenant" : "partition", name));
  return 0;
}

}  // namespace tranche::cli
