// Unix accounts. Looking one up may wait for a directory service, and fails if that does.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

namespace tranche {

struct Account {
  uid_t uid = 0;
  gid_t gid = 0;
  std::string name;  // its number, if the host has no entry for it
  std::string home;
};

// One without an entry, as in many containers, has the group of its own number and no home.
Account account_of(uid_t uid);

// By name or by number. A name that the host does not know is refused.
Account find_account(const std::string& name);

// Refuses what could be neither, without looking it up.
std::string parse_account_name(std::string_view spelling);

// Makes this process the account's for good, with its groups. That takes root, unless it is so already.
void become(const Account& account);

}  // namespace tranche
