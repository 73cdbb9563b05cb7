// A partition as a device of the Container Device Interface.
#pragma once

#include <string>

#include "container/edits.h"

namespace tranche::container {

// What follows --device. Every partition's name is a valid name in CDI.
std::string device_name(const std::string& partition);

// In a CDI directory. It is the same for every daemon, so that the file system decides which of two gets a name.
inline constexpr std::string_view kSpecPrefix = "tranche-partition_";
inline constexpr std::string_view kSpecSuffix = ".json";
std::string spec_file(const std::string& partition);

// A JSON spec with that one device.
std::string cdi_spec(const std::string& partition, const Edits& edits);

// Whether a spec's text mounts something from under the directory.
bool mounts_from(const std::string& spec, const std::string& directory);

}  // namespace tranche::container
