// tranche manual: the verbs and their flags in roff, which the build puts into deploy/man/tranche.1.in.
#include "base/text.h"
#include "cli/command_line.h"
#include "cli/output.h"

namespace tranche::cli {
namespace {

std::string roff(const std::string& plain) {
  std::string escaped = "\\&";  // or a leading dot or quote would be a request
  for (const char letter : plain) {
    escaped += letter == '\\'   ? "\\e"
               : letter == '-'  ? "\\-"
               : letter == '\'' ? "\\(aq"
               : letter == '`'  ? "\\(ga"
                                : std::string(1, letter);
  }
  return escaped;
}

void print_options(const Grammar& verb) {
  for (const Grammar::Option& operand : verb.operands)
    print(text(".TP\n\\fI{}\\fR\n{}\n", roff(operand.placeholder), roff(operand.help)));
  for (const Grammar::Option& flag : verb.flags) {
    if (flag.names.back() == "--help" && verb.name != "tranche") continue;
    const std::string value = flag.placeholder.empty() ? "" : text(" \\fI{}\\fR", roff(flag.placeholder));
    print(text(".TP\n\\fB{}\\fR{}\n{}\n", roff(join(flag.names, ", ")), value, roff(flag.help)));
  }
}

void print_verbs(const Grammar& outer, const std::string& words) {
  for (const Grammar& verb : outer.verbs) {
    const std::string name = text("{} {}", words, verb.name);
    std::string usage = name;
    for (const Grammar::Option& flag : verb.flags) {
      if (flag.required) usage += text(" {} {}", flag.names.front(), flag.placeholder);
    }
    for (const Grammar::Option& operand : verb.operands)
      usage += operand.required ? " " + operand.placeholder : text(" [{}]", operand.placeholder);
    if (verb.takes_command) usage += " -- COMMAND...";
    print(text(".SS \"{}\"\n{}.\n", roff(usage), roff(verb.help)));
    print_options(verb);
    print_verbs(verb, name);
  }
}

}  // namespace

int manual() {
  const Grammar root = grammar();
  print(".SH OPTIONS\n");
  print_options(root);
  print(".SH VERBS\n");
  print_verbs(root, root.name);
  return 0;
}

}  // namespace tranche::cli
