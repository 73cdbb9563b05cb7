// The tables, in every version that they have had.
#pragma once

#include <string>
#include <vector>

#include "model/partition.h"
#include "store/database.h"

namespace tranche::store {

// Checks the file, and brings it to the latest version.
Database open_database(const std::string& path);

// Oldest first.
std::vector<model::Partition> read_partitions(Database& database);
std::vector<model::Tenant> read_tenants(Database& database);

}  // namespace tranche::store
