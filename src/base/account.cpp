#include "base/account.h"

#include <grp.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <vector>

#include "base/error.h"

namespace tranche {
namespace {

template <typename Key, typename Lookup>
std::optional<Account> look_up(Key key, Lookup lookup) {
  std::vector<char> strings(16 << 10);
  passwd entry{};
  passwd* found = nullptr;
  const int cause = lookup(key, &entry, strings.data(), strings.size(), &found);
  // Systems differ in what they return for an account that is not there, but it is none of these.
  constexpr int kFailures[] = {EAGAIN, EINTR, EIO, EMFILE, ENFILE, ENOMEM, ERANGE};
  if (std::ranges::count(kFailures, cause) > 0)
    fail(Code::kUnavailable, "cannot look up the account {}: {}; try again", quote(text("{}", key)), errno_text(cause));
  if (found == nullptr) return std::nullopt;
  return Account{found->pw_uid, found->pw_gid, found->pw_name, found->pw_dir};
}

}  // namespace

Account account_of(uid_t uid) { return look_up(uid, getpwuid_r).value_or(Account{uid, uid, std::to_string(uid), "/"}); }

Account find_account(const std::string& name) {
  // To setresuid, the greatest number means "stay as you are".
  if (const auto uid = parse_integer<uid_t>(name); uid && *uid != static_cast<uid_t>(-1)) return account_of(*uid);
  auto account = look_up(name.c_str(), getpwnam_r);
  if (!account) fail(Code::kRefused, "this host has no account {}; check its spelling, or give its uid", quote(name));
  return std::move(*account);
}

std::string parse_account_name(std::string_view spelling) {
  const auto fits = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || std::string_view("._-@$").find(static_cast<char>(letter)) != std::string::npos;
  };
  if (spelling.empty() || spelling.size() > 64 || spelling.front() == '-' || !std::ranges::all_of(spelling, fits)) {
    fail(Code::kInvalid, "{} is not the name or uid of a Unix account", quote(spelling));
  }
  return std::string(spelling);
}

void become(const Account& account) {
  if (geteuid() == account.uid) return;
  if (initgroups(account.name.c_str(), account.gid) != 0 || setresgid(account.gid, account.gid, account.gid) != 0 ||
      setresuid(account.uid, account.uid, account.uid) != 0) {
    fail_errno("become the account", account.name);
  }
}

}  // namespace tranche
