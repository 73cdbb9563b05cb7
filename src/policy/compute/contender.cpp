#include "policy/compute/contender.h"

#include <algorithm>

namespace tranche::policy {

bool are_equals(const std::vector<Contender>& contenders, const Company& company) {
  return std::ranges::all_of(company, [&](std::size_t i) {
    const Contender& first = contenders[company.front()];
    const Contender& other = contenders[i];
    return other.request == Share{} && other.priority == first.priority && other.weight == first.weight;
  });
}

Company with_priority(const std::vector<Contender>& contenders, Company company, model::Priority priority) {
  std::erase_if(company, [&](std::size_t i) { return contenders[i].priority != priority; });
  return company;
}

}  // namespace tranche::policy
