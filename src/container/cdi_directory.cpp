#include "container/cdi_directory.h"

#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "container/cdi_spec.h"
#include "container/public_file.h"
#include "launch/preflight.h"

namespace tranche::container {

CdiDirectory::CdiDirectory(std::string path, const StateDirectory& state, const launch::Driver& driver)
    : path_(std::move(path)),
      partitions_(state.partitions()),
      draft_(path_of(text(".tranche-{}.draft", digest(state.root())))),  // runtimes read only .json and .yaml
      driver_(find_driver_files(driver.directory())) {}

void CdiDirectory::publish(const model::Partition& partition, const model::LaunchSpec& spec) {
  if (spec.preload != checked_guest_) launch::check_guest_library(spec.preload);
  checked_guest_ = spec.preload;

  const std::string file = spec_file(partition.name);
  const std::string path = path_of(file);
  const std::string wanted = cdi_spec(partition.name, prepare_edits(spec, driver_));
  const std::string present = read_plain_file(path).value_or("");
  // Each write makes runtimes read the whole directory again.
  if (present != wanted) {
    make_public_directory(path_);
    const Existing existing = mounts_from(present, partitions_) ? Existing::kReplace : Existing::kKeep;
    if (!write_public_file(path, wanted, draft_, existing)) {
      fail(Code::kRefused, "{} is not this daemon's; rename the partition, or remove that file if its daemon is gone",
           path);
    }
  }
  published_.insert(file);
}

void CdiDirectory::withdraw(const std::string& name) {
  const std::string file = spec_file(name);
  if (!published_.contains(file)) return;
  remove_if_ours(file);
  published_.erase(file);
}

void CdiDirectory::sweep() const {
  unlink(draft_.c_str());
  for (const std::string& file : list_directory(path_)) {
    if (file.starts_with(kSpecPrefix) && file.ends_with(kSpecSuffix) && !published_.contains(file))
      remove_if_ours(file);
  }
}

void CdiDirectory::remove_if_ours(const std::string& file) const {
  const std::string path = path_of(file);
  if (!mounts_from(read_plain_file(path).value_or(""), partitions_)) return;
  if (unlink(path.c_str()) != 0 && errno != ENOENT) fail_errno("remove", path);
}

}  // namespace tranche::container
