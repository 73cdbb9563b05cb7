// Cards and settings for the tests of tranche-kube.
#pragma once

#include <gmock/gmock.h>

#include "kube/plan/offers.h"

namespace tranche::kube::test {

inline model::GpuReport card(unsigned index, const std::string& model = "NVIDIA A100-SXM4-40GB") {
  return {.gpu = {.index = index,
                  .uuid = text("GPU-{}", index),
                  .model = model,
                  .total_bytes = 40 * kGiB,
                  .usable_bytes = 40 * kGiB - 520 * kMiB,
                  .layout = {.sms = 108},
                  .compute_capability = "8.0",
                  .driver_version = "580.065.06",
                  .cuda_version = "13.0"}};
}

inline model::GpuReport handed_over(model::GpuReport report) {
  model::MigCard& mig = report.mig.emplace();
  mig.enabled = mig.handed_over = true;
  mig.profiles = {{19, "1g.5gb", 1, 1, 14, 4864 * kMiB, 7, {0, 1, 2, 3, 4, 5, 6}},
                  {20, "1g.5gb+me", 1, 1, 14, 4864 * kMiB, 1, {0, 1, 2, 3, 4, 5, 6}},
                  {9, "3g.20gb", 3, 4, 42, 20096 * kMiB, 2, {0, 4}},
                  {0, "7g.40gb", 7, 8, 98, 40320 * kMiB, 1, {0}}};
  return report;
}

inline Catalogue catalogue(const std::string& settings, const std::vector<model::GpuReport>& cards = {card(0)},
                           const Circumstances& circumstances = {}) {
  return make_catalogue(cards, parse_settings(settings, "values"), circumstances);
}

template <typename Step>
std::string refusal_of(const Step& step) {
  try {
    step();
  } catch (const Error& error) {
    return error.what();
  }
  return "no refusal";
}

}  // namespace tranche::kube::test
