// The verbs and their flags. The help, the completions and the manual page all come from this one declaration.
#pragma once

#include "cli/advise_file.h"
#include "cli/bench.h"
#include "cli/profile.h"
#include "cli/rightsize.h"
#include "cli/verbs.h"

namespace tranche::cli {

struct CommandLine {
  std::string verb;                  // as in "run" or "token create"
  std::vector<std::string> command;  // what followed "--"
  Flag simulate;
  RunFlags run;
  ResizeFlags resize;
  ContainerFlags container;
  GetFlags get;
  TopFlags top;
  ApplyFlags apply;
  LogsFlags logs;
  AuditFlags audit;
  BenchFlags bench;
  UsageFlags usage;
  RightsizeFlags rightsize;
  ProfileFlags profile;
  AdviseFlags advise;
  AdviseFileFlags advise_file;
  MigFlags mig;
  TokenFlags token;
  ServeFlags serve;
  std::string name;  // exec's partition, what to delete, or what a role works on

  bool launches() const { return verb == "run" || verb == "exec" || verb == "profile"; }
};

// False if the words asked only for the help or the version, which has been printed. Bad usage is an Error, and
// `line` then has the verb, if there was one.
bool read_command_line(std::vector<std::string> words, CommandLine& line);

// What a user may type, without the roles and the hidden flags.
struct Grammar {
  struct Option {
    std::vector<std::string> names;  // "-o" and "--output", or for an operand "NAME"
    std::string placeholder;         // of its value; empty for a switch
    std::string help;
    bool required = false;
    bool repeats = false;
  };

  std::string name;
  std::string help;
  bool takes_command = false;
  std::vector<Option> flags;
  std::vector<Option> operands;
  std::vector<Grammar> verbs;
};
Grammar grammar();

}  // namespace tranche::cli
