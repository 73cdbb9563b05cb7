// Cards and partitions for the tests of the compute policy.
#pragma once

#include "base/text.h"
#include "policy/compute/loans.h"
#include "support.h"

#include <rapidcheck/gtest.h>

namespace tranche::policy {

using model::Fence;
using model::Priority;
using model::SmLayout;

inline Contender limited(unsigned percent) { return {.limit = Share::percent(percent)}; }

inline Contender requested(unsigned percent, Priority priority = Priority::kStandard) {
  return {.request = Share::percent(percent), .priority = priority};
}

inline Contender on_turns(Contender contender) {
  contender.control = Control::kTurns;
  return contender;
}

inline Seating seated(const std::vector<Contender>& contenders, const SmLayout& layout = kH100) {
  return {layout, contenders};
}

inline unsigned any_between(unsigned least, unsigned most) {
  return *rc::gen::resize(100, rc::gen::inRange(least, most + 1));
}

inline SmLayout any_layout() {
  return *rc::gen::element(kH100, SmLayout{108, 8, 13, 4}, SmLayout{58, 8, 7, 2}, SmLayout{128, 8, 16, 0});
}

// Up to seven that admission would accept.
inline std::vector<Contender> any_contenders() {
  std::vector<Contender> contenders(any_between(1, 7));
  unsigned left = 100;
  for (Contender& contender : contenders) {
    const unsigned request = std::min(left, *rc::gen::element(0U, 0U, any_between(1, 40), any_between(1, 100)));
    left -= request;
    contender = requested(request, *rc::gen::elementOf(kPriorities));
    contender.weight = *rc::gen::element(1U, 1U, 2U, 5U);
    if (request < 100 && any_between(0, 2) == 0)
      contender.limit = Share::percent(any_between(std::max(request, 1U), 99));
    RC_LOG() << text("{} of weight {}: {} to {}\n", word(contender.priority), contender.weight,
                     spell(contender.request), spell(contender.limit.value_or(kWholeShare)));
  }
  return contenders;
}

// At least one.
inline Company any_company(const std::vector<Contender>& contenders) {
  const std::size_t certain = any_between(0, contenders.size() - 1);
  Company company;
  for (std::size_t i = 0; i < contenders.size(); ++i) {
    if (i == certain || any_between(0, 2) != 0) company.push_back(i);
  }
  return company;
}

}  // namespace tranche::policy
