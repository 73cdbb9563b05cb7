#include "kube/node/released_claims.h"

#include "base/error.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"

namespace tranche::kube {

ReleasedClaims::ReleasedClaims(std::string path) : path_(std::move(path)) {
  for (const std::string& line : split(read_file(path_).value_or(""), "\n")) {
    const std::vector<std::string> names = split(line, "/");
    if (names.size() == 2) releases_[join(names, "/")] = {.space = names[0], .claim = names[1]};
  }
}

void ReleasedClaims::add(const Release& release) {
  if (releases_.insert_or_assign(text("{}/{}", release.space, release.claim), release).second) save();
}

void ReleasedClaims::forget_if(const std::function<bool(const Release&)>& is_settled) {
  if (std::erase_if(releases_, [&](const auto& entry) { return is_settled(entry.second); }) > 0) save();
}

void ReleasedClaims::save() const {
  std::string lines;
  for (const auto& [line, release] : releases_) lines += line + '\n';
  try {
    lines.empty() ? remove_tree(path_) : replace_file(path_, lines);
  } catch (const Error& error) {
    log_line(text("a later plugin may not restore the claims released here: {}", error.what()));
  }
}

}  // namespace tranche::kube
