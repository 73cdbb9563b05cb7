#include "cli/command_line.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "base/error.h"

namespace tranche::cli {
namespace {

CLI::Option* add(CLI::App* app, const char* name, const char* placeholder, Flag& flag, const char* help) {
  const auto set = [&flag](const std::string& value) { flag = value; };
  return app->add_option_function<std::string>(name, set, help)->type_name(placeholder);
}

void declare_workload(CLI::App* run, RunFlags& flags) {
  add(run, "--memory", "SIZE", flags.memory, "Memory on each GPU, such as 18Gi or 25% (required)");
  add(run, "--memory-limit", "SIZE", flags.memory_limit, "A ceiling above that");
  add(run, "--compute", "P%", flags.compute, "The share of each GPU's SMs to request");
  add(run, "--compute-limit", "P%", flags.compute_limit, "The most of each GPU that it may use");
  add(run, "--priority", "CLASS", flags.priority, "latency, standard (default) or batch");
  add(run, "--isolation", "TIER", flags.isolation, "auto (default), timeslice, mps, mig or mig-mps");
  add(run, "--trust", "LEVEL", flags.trust,
      "trusted (default), untrusted or regulated (both only for declared partitions)");
  add(run, "--gpu", "SELECT", flags.gpu, "An index, UUID or model");
  add(run, "--gpus", "COUNT", flags.gpus, "How many GPUs (default 1)");
  add(run, "--profile", "NAME", flags.profile, "A MIG profile, such as 3g.40gb (default: the smallest that fits)");
  add(run, "--tenant", "NAME", flags.tenant, "Whose quota it counts against");
}

void declare_profile(CLI::App* verb, ProfileFlags& flags) {
  verb->footer("The command comes last:  tranche profile --out train.json -- python train.py");
  add(verb, "--out", "FILE", flags.out, "Write the profile there, for `tranche advise -f`");
  add(verb, "-o,--output", "FORMAT", flags.output, "table (default), json or none");
  add(verb, "--keep", "P%", flags.keep, "Name the smallest size that keeps this much of full speed (default 90%)");
  verb->add_flag("--stop", flags.stop, "End the command with SIGTERM once it is measured");
  add(verb, "--sms", "N,...", flags.sms, "The sizes to try (default: after the card's MIG profiles)");
  add(verb, "--rounds", "N", flags.rounds, "How often to measure each size (default 2)");
  add(verb, "--dwell", "TIME", flags.dwell, "The least time for one measurement (default 500ms)");
  add(verb, "--tolerance", "P%", flags.tolerance, "How far a steady program's pace may wander (default 4%)");
  add(verb, "--memory", "SIZE", flags.run.memory, "Its memory (default: all that is unreserved)");
  add(verb, "--gpu", "SELECT", flags.run.gpu, "An index, UUID or model");
  add(verb, "--name", "NAME", flags.run.name, "The partition's name (default: after the command)");
  add(verb, "--tenant", "NAME", flags.run.tenant, "Whose quota it counts against");
}

void declare_advise(CLI::App* advise, CommandLine& line) {
  declare_workload(advise, line.advise.workload);
  add(advise, "--tenants", "COUNT", line.advise.tenants, "How many tenants with such a workload are to share a card");
  const std::vector<CLI::Option*> of_one_workload = advise->get_options();
  AdviseFileFlags& flags = line.advise_file;
  add(advise, "-f,--file", "FILE", flags.file, "Cards and workloads to divide them among; - is standard input");
  add(advise, "-o,--output", "FORMAT", flags.output, "table, json or yaml (default: yaml with -f, otherwise table)");
  advise->add_flag("--no-mig", flags.no_mig, "With -f: use only whole cards and MPS");
  for (CLI::Option* option : of_one_workload) {
    if (option != advise->get_help_ptr()) option->excludes("--file", "--no-mig");
  }
}

void declare_mig(CLI::App* mig, MigFlags& flags) {
  add(mig, "-f,--file", "FILE", flags.file, "A file of mig-parted's, bare or in a ConfigMap; - is standard input");
  add(mig, "NAME", "", flags.name, "One of its configurations, such as all-1g.10gb");
  mig->add_flag("--dry-run", flags.dry_run, "Only show what would change");
  mig->add_flag("--release", flags.release, "Go back to making and removing all instances on demand");
}

void declare_run(CLI::App* run, RunFlags& flags) {
  run->footer("The command comes last:  tranche run --memory 18Gi -- python train.py");
  declare_workload(run, flags);
  add(run, "--name", "NAME", flags.name, "The partition's name (default: after the command)");
  add(run, "--pool", "NAME", flags.pool, "An MPS pool from the daemon's configuration");
  run->add_flag("--wait", flags.wait, "Queue for room, and do not fail for want of it");
  add(run, "--suspend-after", "TIME", flags.suspend_after, "Give the memory back after this long without a CUDA call");
}

void declare_resize(CLI::App* resize, ResizeFlags& flags) {
  resize->add_option("NAME", flags.name, "The partition")->required();
  add(resize, "--memory", "SIZE", flags.memory, "Memory on each GPU, as the request and the limit");
  add(resize, "--memory-limit", "SIZE", flags.memory_limit, "A ceiling above that");
  add(resize, "--compute", "P%", flags.compute, "The share of each GPU to request; 0% is no request");
  add(resize, "--compute-limit", "P%", flags.compute_limit, "The most of each GPU that it may use; 100% is no limit");
  // Known so that they can be refused with a reason.
  for (const char* name : {"--priority", "--isolation", "--trust", "--gpu", "--gpus", "--tenant", "--suspend-after"}) {
    add(resize, name, "", flags.fixed[name], "")->group("");
  }
}

void declare_audit(CLI::App* audit, AuditFlags& flags) {
  add(audit, "-o,--output", "FORMAT", flags.output, "table (default), json or yaml");
  add(audit, "--after", "NUMBER", flags.after, "Only the records that follow this one");
  audit->add_flag("--verify", flags.verify, "Check the chain of hashes, and name the first record that breaks it");
  audit->add_option("--anchor", flags.anchors, "With --verify: heads from the system log")->type_name("NUMBER:HASH");
}

void declare_bench(CLI::App* bench, BenchFlags& flags) {
  bench->require_subcommand(0, 1);
  CLI::App* sweep = bench->add_subcommand("sweep", "Find the largest batch that meets the targets");
  CLI::App* report = bench->add_subcommand("report", "Compare runs and sweeps on one page");
  report->add_option("FILE", flags.results, "What --out wrote")->required();
  for (CLI::App* verb : {bench, sweep, report}) {
    for (const auto& [names, placeholder, help] : bench_options(verb->get_name())) {
      add(verb, names, placeholder, flags.values[names], help);
    }
  }
}

void declare_rightsize(CLI::App* verb, RightsizeFlags& flags) {
  verb->footer("With neither --from nor --prometheus, the source is the daemon's history.");
  verb->add_option("--from", flags.from, "Query results, scrapes or nvidia-smi logs; - is standard input")
      ->type_name("FILE");
  add(verb, "--prometheus", "URL", flags.prometheus, "A server with the DCGM exporter's series");
  add(verb, "--window", "TIME", flags.window, "How far back to look (default 7d, or all of a file)");
  verb->add_flag("--apply", flags.apply, "Change the requests of running partitions, or with --kubernetes patch");
  verb->add_flag("--kubernetes", flags.kubernetes, "Print patches for the cluster's Deployments and StatefulSets");
  add(verb, "--maintenance-window", "FROM-TO", flags.maintenance_window,
      "With those two: when pods may restart, like 02:00-04:00 in UTC");
  verb->add_flag("--lower-limits", flags.lower_limits, "With either: lower memory limits too");
  add(verb, "--price", "USD", flags.price, "What a GPU-hour costs");
  add(verb, "-o,--output", "FORMAT", flags.output, "table (default), json, csv or html");
  add(verb, "--html", "FILE", flags.html, "Also write a self-contained report with plots");
  add(verb, "--min-data", "TIME", flags.min_data, "Advise only on this much data (default 1h, in 12 steps)");
  verb->add_option("--untrusted", flags.untrusted, "Workloads that may not share a card, except by MIG")
      ->type_name("PATTERN");
  add(verb, "--group-by", "WHAT", flags.group_by,
      "A workload's pods have one owner (default), pod, or value of this label");
  add(verb, "--gpu-memory", "SIZE", flags.gpu_memory, "The memory of GPUs whose metrics and model do not tell");
  add(verb, "--interval", "TIME", flags.interval, "For files: the time between samples that have no timestamp");
  add(verb, "--date-order", "ORDER", flags.date_order, "For files with dates like 04/07/2026: dmy or mdy");
  add(verb, "--end", "TIME", flags.end, "For Prometheus: when the window ends (default: now)");
  verb->add_option("--match", flags.match, "For Prometheus: only series with this label")->type_name("LABEL=VALUE");
  add(verb, "--token-file", "FILE", flags.token_file, "A bearer token (default: PROMETHEUS_TOKEN)");
  add(verb, "--user", "NAME", flags.user, "For basic authentication");
  add(verb, "--password-file", "FILE", flags.password_file, "Its password (default: PROMETHEUS_PASSWORD)");
  verb->add_option("--header", flags.headers, "Another header for each request")->type_name("'NAME: VALUE'");
  add(verb, "--ca-file", "FILE", flags.ca_file, "For https: the certificates to trust, in PEM");
  add(verb, "--timeout", "TIME", flags.timeout, "Give a request up after this long in silence (default 3m)");
  add(verb, "--retries", "N", flags.retries, "How often to try a failed request again (default 4)");
}

void declare_token(CLI::App* token, TokenFlags& flags) {
  token->require_subcommand(0, 1);
  CLI::App* create = token->add_subcommand("create", "Print a new token, once");
  add(create, "--tenant", "NAME", flags.tenant, "It acts as this tenant");
  create->add_flag("--admin", flags.admin, "It acts as an admin");
  create->add_flag("--monitor", flags.monitor, "It may only read every tenant's telemetry, as Prometheus must");
  add(create, "--account", "ACCOUNT", flags.account, "It may define engines, which run as this Unix account");
  token->add_subcommand("list", "List the tokens, without their secrets")
      ->add_option("-o,--output", flags.output, "table (default), json or yaml")
      ->type_name("FORMAT");
  token->add_subcommand("revoke", "End a token, and its open streams")
      ->add_option("ID", flags.id, "Its id, or the token itself")
      ->required();
}

void declare_usage(CLI::App* usage, UsageFlags& flags) {
  add(usage, "--window", "TIME", flags.window, "How far back (default 30d)");
  add(usage, "--until", "DATE", flags.until, "End at the start of this day in UTC, such as 2027-02-01");
  add(usage, "--price", "NUMBER", flags.price, "Of one GPU-hour, for the cost");
  usage->add_option("--by", flags.by, "tenant (default) or partition")->type_name("KIND");
  usage->add_option("-o,--output", flags.output, "table (default), json, yaml or csv")->type_name("FORMAT");
}

void declare_serve(CLI::App* serve, ServeFlags& flags) {
  add(serve, "--config", "FILE", flags.config, "Tenants and settings, in YAML");
  add(serve, "--listen", "HOST:PORT", flags.listen,
      "Start the gateway: models and the API over TCP, for bearers of tokens");
  add(serve, "--tls-cert", "FILE", flags.tls_cert, "The certificate and its chain for --listen, in PEM");
  add(serve, "--tls-key", "FILE", flags.tls_key, "Its private key, in PEM");
  serve->add_flag("--allow-plaintext", flags.allow_plaintext, "Listen beyond loopback without TLS");
  serve->add_flag("--on-demand", flags.on_demand)->group("");
  serve->add_flag("--for-shutdown", flags.for_shutdown)->group("");
}

void declare(CLI::App& app, CommandLine& line) {
  app.name("tranche")->description("Tranche cuts NVIDIA GPUs into enforced partitions.");
  app.fallthrough()->require_subcommand(0, 1);
  app.set_version_flag("--version", "tranche " TRANCHE_VERSION);
  add(&app, "--simulate", "MODEL", line.simulate, "Use the simulated GPU: h100 (default), h200, a100-40, l4, h100x4");

  declare_run(app.add_subcommand("run", "Run a command in a new partition"), line.run);

  CLI::App* exec = app.add_subcommand("exec", "Run a command in an existing partition");
  exec->add_option("NAME", line.name, "The partition")->required();
  exec->footer("The command comes last:  tranche exec chat -- nvidia-smi");

  CLI::App* container = app.add_subcommand("container", "Print the flags that put a container into a partition");
  container->add_option("NAME", line.container.name, "The partition")->required();
  container->add_option("-o,--output", line.container.output, "flags (default), cdi or device")->type_name("FORMAT");

  CLI::App* apply = app.add_subcommand("apply", "Create or change the tenants and partitions that a file declares");
  apply->add_option("-f,--file", line.apply.file, "YAML or JSON; - is standard input")->type_name("FILE")->required();
  apply->add_flag("--dry-run", line.apply.dry_run, "Only show the difference and the placement");

  app.add_subcommand("delete", "Stop and remove a partition, or remove a tenant")
      ->add_option("NAME", line.name, "A partition, or tenant/NAME")
      ->required();

  declare_resize(app.add_subcommand("resize", "Change a running partition's memory or compute"), line.resize);

  app.add_subcommand("suspend", "Pause a partition's GPU work, and move its memory to the host")
      ->add_option("NAME", line.name, "The partition")
      ->required();
  app.add_subcommand("resume", "Bring a suspended partition's memory back, and let it go on")
      ->add_option("NAME", line.name, "The partition")
      ->required();

  CLI::App* get =
      app.add_subcommand("get", "List GPUs, partitions, tenants, events or traffic, or show the configuration");
  get->add_option("KIND", line.get.kind, "gpus, instances, profiles, partitions, tenants, events, traffic or config")
      ->required();
  add(get, "NAME", "", line.get.name,
      "Only this one; for instances and profiles, only this GPU's; for events, only this partition's; for traffic, "
      "only this model's");
  get->add_option("-o,--output", line.get.output, "table (default), json or yaml")->type_name("FORMAT");
  get->add_flag("-w,--watch", line.get.watch, "For events: go on printing them as they happen");

  CLI::App* top = app.add_subcommand("top", "Watch the GPUs and the partitions, live");
  add(top, "--interval", "TIME", line.top.interval, "Between readings, from 200ms to 1m (default 1s)");
  add(top, "--sort", "COLUMN", line.top.sort, "name (default), memory or compute");
  top->add_flag("--once", line.top.once, "Print one reading as plain text, as it does into a pipe");

  CLI::App* logs = app.add_subcommand("logs", "Print what a partition's engine has printed");
  logs->add_option("NAME", line.logs.name, "The partition")->required();
  logs->add_flag("-f,--follow", line.logs.follow, "Go on until the partition is deleted");
  add(logs, "--tail", "LINES", line.logs.tail, "Start this many lines before the end");

  declare_bench(app.add_subcommand("bench", "Measure an OpenAI-compatible server under load"), line.bench);
  declare_usage(app.add_subcommand("usage", "Show GPU-hours, GiB-hours and cost by tenant"), line.usage);
  declare_rightsize(app.add_subcommand("rightsize", "Say what each workload needs, and what a fleet could free"),
                    line.rightsize);
  declare_profile(app.add_subcommand("profile", "Measure how a command's speed depends on its SMs"), line.profile);
  declare_advise(app.add_subcommand("advise", "Choose tiers and sizes for workloads"), line);
  declare_mig(app.add_subcommand("mig", "Divide cards into a fixed layout of MIG instances"), line.mig);
  declare_audit(app.add_subcommand("audit", "Print or verify the audit log"), line.audit);
  declare_token(app.add_subcommand("token", "Create, list or revoke bearer tokens"), line.token);

  app.add_subcommand("doctor", "Check what works on this machine");
  app.add_subcommand("shutdown", "Stop the daemon, its partitions and its MPS daemon");

  declare_serve(app.add_subcommand("serve", "Run the daemon in the foreground"), line.serve);

  // For the shells and for the build.
  app.add_subcommand("complete")->group("");
  app.add_subcommand("manual")->group("");

  // The roles that the daemon starts.
  app.add_subcommand("probe")->group("");
  app.add_subcommand("nursery")->group("");
  app.add_subcommand("engine-shim")->group("")->add_option("UID", line.name)->required();
  app.add_subcommand("gateway")->group("")->add_option("ORDER", line.name)->required();
  app.add_subcommand("as")->group("")->add_option("ACCOUNT", line.name)->required();
  app.add_subcommand("shim")->group("")->add_option("DIRECTORY", line.name)->required();
}

// --simulate may go without its model, in which case the next word is not its value.
void default_simulated_model(const CLI::App& app, std::vector<std::string>& words) {
  const auto flag = std::ranges::find(words, "--simulate");
  if (flag == words.end()) return;
  const auto is_next = [&](const CLI::App* verb) { return verb->get_name() == flag[1]; };
  if (flag + 1 == words.end() || flag[1].starts_with('-') || !app.get_subcommands(is_next).empty()) *flag += "=h100";
}

std::string verb_of(const CLI::App& app) {
  std::vector<std::string> words;
  for (auto chosen = app.get_subcommands(); !chosen.empty(); chosen = chosen.front()->get_subcommands()) {
    words.push_back(chosen.front()->get_name());
  }
  return join(words, " ");
}

Grammar grammar_of(const CLI::App& app) {
  Grammar verb{app.get_name(), app.get_description(), CommandLine{.verb = app.get_name()}.launches()};
  for (const CLI::Option* option : app.get_options()) {
    if (option->get_group().empty()) continue;
    Grammar::Option described{.help = option->get_description(),
                              .required = option->get_required(),
                              .repeats = option->get_items_expected_max() > 1};
    if (option->get_positional()) {
      described.names = {described.placeholder = option->get_name(true)};
      verb.operands.push_back(described);
      continue;
    }
    for (const std::string& name : option->get_snames()) described.names.push_back("-" + name);
    for (const std::string& name : option->get_lnames()) described.names.push_back("--" + name);
    if (option->get_items_expected_max() > 0) described.placeholder = option->get_type_name();
    verb.flags.push_back(described);
  }
  for (const CLI::App* inner : app.get_subcommands({})) {
    if (!inner->get_group().empty()) verb.verbs.push_back(grammar_of(*inner));
  }
  return verb;
}

// What a slip of the fingers could have made `word` of, among the flags and the verbs where it stood.
std::string suggestion(const CLI::App& app, const std::string& word) {
  const CLI::App* place = &app;
  while (!place->get_subcommands().empty()) place = place->get_subcommands().front();
  const Grammar verb = grammar_of(*place);
  std::vector<std::string_view> known;
  for (const Grammar::Option& flag : verb.flags) known.emplace_back(flag.names.back());
  known.emplace_back("--simulate");
  for (const Grammar& inner : verb.verbs) known.emplace_back(inner.name);
  const std::string typed = word.substr(0, word.find('='));
  const std::string_view best = nearest(typed, known);
  const bool is_close = typed.starts_with(best.front()) && edit_distance(typed, best) <= 2;
  return is_close ? text(" (did you mean {}?)", best) : "";
}

}  // namespace

bool read_command_line(std::vector<std::string> words, CommandLine& line) {
  if (const auto dashes = std::ranges::find(words, "--"); dashes != words.end()) {
    line.command.assign(dashes + 1, words.end());
    words.erase(dashes, words.end());
  }
  if (!words.empty() && words.front() == "help") {
    words.erase(words.begin());
    words.emplace_back("--help");
  }
  CLI::App app;
  declare(app, line);
  default_simulated_model(app, words);
  std::ranges::reverse(words);  // as CLI11 takes them
  std::string problem;
  std::optional<std::string> stray;
  try {
    app.parse(words);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return false;
  } catch (const CLI::ExtrasError&) {
    stray = app.remaining(true).front();
    problem = quote(*stray) + " is unknown" + suggestion(app, *stray);
  } catch (const CLI::ParseError& error) {
    problem = error.what();
  }
  line.verb = verb_of(app);
  if (problem.empty()) return true;
  if (stray && line.launches() && !stray->starts_with('-'))
    fail(Code::kInvalid, "{} is not a flag; put -- before the command", quote(*stray));
  fail(Code::kInvalid, "{}; see `tranche {}--help`", problem, line.verb.empty() ? "" : line.verb + " ");
}

Grammar grammar() {
  CLI::App app;
  CommandLine unused;
  declare(app, unused);
  return grammar_of(app);
}

}  // namespace tranche::cli
