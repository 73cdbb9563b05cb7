// Kubernetes objects stay JSON, since Tranche reads little of each and newer servers add to them.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"

namespace tranche::cluster {

using Json = nlohmann::json;
using Keys = std::initializer_list<std::string_view>;

inline constexpr const char* kResourceApi = "/apis/resource.k8s.io/v1";

// The name of NVIDIA's DRA driver, so that its classes, selectors and configurations fit Tranche's devices too.
inline constexpr const char* kDriverName = "gpu.nvidia.com";

// In the API.
std::string node_path(const std::string& name);
std::string pod_path(const std::string& space, const std::string& name);

// What is missing is null, which has no items, or an empty string.
const Json& at(const Json& object, Keys keys);
std::string string_at(const Json& object, Keys keys);

std::string name_of(const Json& object);
std::string namespace_of(const Json& object);
std::string uid_of(const Json& object);
std::optional<std::string> annotation(const Json& object, const std::string& key);

// The parser's errors get the key before them.
template <typename Parser>
auto parsed_annotation(const Json& object, const std::string& key, const Parser& parser) {
  const std::optional<std::string> spelling = annotation(object, key);
  try {
    return spelling ? std::optional(parser(*spelling)) : std::nullopt;
  } catch (const Error& error) {
    fail(error.code(), "{}: {}", key, error.what());
  }
}

// Bytes that are not UTF-8 are replaced.
std::string dump(const Json& value);

// Of a pod's spec, with its init containers.
std::vector<const Json*> containers_in(const Json& spec);

// By Kubernetes' rules, in which 500m is half a byte. It is at least 1Mi.
std::uint64_t parse_memory(std::string_view quantity);

// The GPU Fractioning annotations.
inline constexpr const char* kFractionRequest = "gpu-memory.request";
inline constexpr const char* kFractionLimit = "gpu-memory.limit";
std::string fraction_key(const std::string& container, std::string_view setting);
bool asks_for_fraction(const Json& pod, const std::string& container);

}  // namespace tranche::cluster
