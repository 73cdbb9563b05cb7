// tranche token: bearer tokens, for callers over TCP.
#include "model/token.h"

#include <algorithm>

#include "base/account.h"
#include "cli/connect.h"
#include "cli/flags.h"
#include "cli/output.h"

namespace tranche::cli {

int create_token(const Context& context, const TokenFlags& flags) {
  if (std::ranges::count(std::array{flags.tenant.has_value(), flags.admin, flags.monitor}, true) != 1)
    fail(Code::kInvalid, "say whose it is, with one of --tenant and --admin, or --monitor");
  model::TokenSpec spec{.admin = flags.admin, .monitor = flags.monitor};
  read_flag("--tenant", flags.tenant, spec.tenant, model::parse_name);
  read_flag("--account", flags.account, spec.account, parse_account_name);
  const model::Token token = connect(context).create_token(spec);
  print(token.secret.value_or("") + "\n");
  tell(text("it is shown only this once; `tranche token revoke {}` ends it", token.id));
  return 0;
}

int list_tokens(const Context& context, const TokenFlags& flags) {
  model::index_of_word(flags.output, {"table", "json", "yaml"});
  const std::vector<model::Token> tokens = connect(context).tokens();
  if (flags.output != "table") {
    print_as(flags.output, model::encode_tokens(tokens));
    return 0;
  }
  Table table{{"ID", "TENANT", "ACCOUNT", "CREATED", "BY", "REVOKED"}};
  for (const model::Token& token : tokens) {
    table.push_back({token.id, token.spec.tenant.value_or(token.spec.monitor ? model::kMonitorCaller : "(admin)"),
                     token.spec.account.value_or("-"), token.created, token.created_by, token.revoked.value_or("-")});
  }
  print(table, context.driver.simulate.has_value());
  return 0;
}

int revoke_token(const Context& context, const TokenFlags& flags) {
  const std::string id = model::parse_token_id(flags.id);
  connect(context).revoke_token(id);
  print(text("token/{} revoked\n", id));
  return 0;
}

}  // namespace tranche::cli
