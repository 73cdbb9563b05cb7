// Why a card, or an instance on one, has no room for a partition, in words that follow the partition's name. Each gives
// nothing if there is room.
#pragma once

#include <string>
#include <vector>

#include "policy/card.h"

namespace tranche::policy {

// The partition already has `own_bytes` of what it needs.
std::string memory_objection(std::uint64_t needed, std::uint64_t own_bytes, const Card& card);

// The request is a share of the whole card.
std::string compute_objection(Share request, const Card& card);

// Both, for a newcomer to `card`, which is `whole` or a part of it.
std::string size_objection(const model::PartitionSpec& spec, const Card& card, const Card& whole);

// Whether programs outside Tranche do, and in what way.
bool others_use(const Card& card);
std::string outside_use(const Card& card);

// Its partitions and other programs, or nothing.
std::string holders_of(const Card& card);

}  // namespace tranche::policy
