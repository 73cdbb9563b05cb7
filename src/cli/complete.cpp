// tranche complete -- WORD...: what the last word could become, for the scripts in deploy/completions.
// It prints a candidate a line, with a tab and a description if it has one, or else the one line ":files".
#include <algorithm>

#include "cli/command_line.h"
#include "cli/output.h"
#include "client/client.h"

namespace tranche::cli {
namespace {

using Words = std::vector<std::string>;
using Option = Grammar::Option;

constexpr Duration kTimeToList = 2s;  // a shell waits for this

// Where the cursor is.
struct Spot {
  const Grammar* verb;
  const Option* flag = nullptr;  // whose value comes next
  Words operands;
};

const Option* flag_named(const Grammar& verb, const std::string& name) {
  const auto found = std::ranges::find_if(verb.flags, [&](const Option& flag) {
    return !flag.placeholder.empty() && std::ranges::count(flag.names, name) > 0;
  });
  return found != verb.flags.end() ? &*found : nullptr;
}

Spot follow(const Grammar& root, const Words& words) {
  Spot spot{&root};
  for (const std::string& word : words) {
    if (word == "=") continue;  // bash makes three words of --flag=value
    const Option* before = std::exchange(spot.flag, nullptr);
    const auto inner = std::ranges::find(spot.verb->verbs, word, &Grammar::name);
    if (inner != spot.verb->verbs.end() && (before == nullptr || before->placeholder == "MODEL")) {
      spot.verb = &*inner;
    } else if (word.starts_with('-') && word != "-") {
      spot.flag = flag_named(*spot.verb, word);
      if (spot.flag == nullptr) spot.flag = flag_named(root, word);
    } else if (before == nullptr) {
      spot.operands.push_back(word);
    }
  }
  return spot;
}

// The help of a flag that has a fixed set of values lists them, after a colon if it says more.
Words choices(const Option& option) {
  const Words kListed{"CLASS", "COLUMN", "FORMAT", "KIND", "LEVEL", "MODEL", "ORDER", "ROUTE", "TIER"};
  if (std::ranges::count(kListed, option.placeholder) == 0) return {};
  std::string list = option.help;
  for (std::size_t open = 0; (open = list.find('(')) != std::string::npos;)
    list.erase(open, list.find(')', open) - open + 1);
  Words values = split(list.substr(list.find(':') + 1), ", ");
  std::erase(values, "or");
  return values;
}

// Only from a daemon that is running: pressing a key must start none.
Words names_of(const Context& context, const std::string& kind) {
  try {
    return client::Client(context.state.socket()).names(kind, kTimeToList);
  } catch (const Error&) {
    return {};
  }
}

Words values_for(const Context& context, const Spot& spot, const Option& option) {
  if (option.names.back() == "--tenant") return names_of(context, "tenants");
  if (spot.flag != nullptr || option.placeholder != "NAME") return choices(option);
  if (spot.verb->name == "get") {
    const std::string& kind = spot.operands.front();
    return kind == "tenants" || kind == "partitions" || kind == "events"
               ? names_of(context, kind == "events" ? "partitions" : kind)
               : Words{};
  }
  Words names = spot.verb->name == "mig" ? Words{} : names_of(context, "partitions");
  if (spot.verb->name == "delete") {
    for (const std::string& tenant : names_of(context, "tenants")) names.push_back("tenant/" + tenant);
  }
  return names;
}

}  // namespace

int complete(const Context& context) {
  Words words = context.command;
  if (words.empty() || words.back() == "=") words.emplace_back();
  std::string typed = words.back(), lead;
  words.pop_back();
  if (const std::size_t equals = typed.find('='); typed.starts_with("--") && equals != std::string::npos) {
    words.push_back(typed.substr(0, equals));
    lead = typed.substr(0, equals + 1);
    typed.erase(0, equals + 1);
  }
  const auto offer = [&](const std::string& word, const std::string& help = {}) {
    if (word.starts_with(typed)) print(lead + word + (help.empty() ? "" : "\t" + help) + "\n");
  };

  const Grammar root = grammar();
  const Spot spot = follow(root, words);
  const Grammar& verb = *spot.verb;
  const Option* value = spot.flag;
  if (value == nullptr && !typed.starts_with('-') && !verb.operands.empty()) {
    if (spot.operands.size() < verb.operands.size()) value = &verb.operands[spot.operands.size()];
    if (verb.operands.back().repeats) value = &verb.operands.back();
  }

  if (value != nullptr && value->placeholder == "FILE") {
    print(":files\n");
  } else if (value != nullptr) {
    for (const std::string& word : values_for(context, spot, *value)) offer(word);
  } else if (!verb.verbs.empty() && !typed.starts_with('-')) {
    for (const Grammar& inner : verb.verbs) offer(inner.name, inner.help);
  } else {
    for (const Option& flag : verb.flags) offer(flag.names.back(), flag.help);
    if (verb.takes_command) offer("--", "The command follows");
  }
  return 0;
}

}  // namespace tranche::cli
