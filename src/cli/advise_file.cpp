#include "cli/advise_file.h"

#include "cli/exit_status.h"
#include "cli/flags.h"
#include "cli/input.h"
#include "cli/output.h"
#include "model/document.h"
#include "model/names.h"
#include "profile/advice.h"

namespace tranche::cli {
namespace {

enum class AdviceFormat { kYaml, kJson, kTable };

// JSON is YAML too.
model::Document load_document(const std::string& path) {
  const Input input = read_input(path);
  return model::Document::from_yaml(input.text, input.source);
}

std::string as_yaml(const profile::Advice& advice) {
  std::string yaml;
  for (const std::string& line : advice.conclusions) yaml += text("# {}\n", line);
  for (std::size_t i = 0; i < advice.manifests.size(); ++i) {
    const std::vector<std::string>& row = advice.rows[i + 1];
    yaml += text("---\n# {} SMs, for {} of its full speed\n{}", row.end()[-2], row.back(),
                 model::json_to_yaml(advice.manifests[i]));
  }
  return yaml;
}

}  // namespace

int advise_file(const Context&, const AdviseFileFlags& flags) {
  if (!flags.file) fail(Code::kInvalid, "-f is required; name a file that lists the workloads and their profiles");
  auto format = AdviceFormat::kYaml;
  read_flag("-o", flags.output, format, [](const std::string& spelling) {
    return static_cast<AdviceFormat>(model::index_of_word(spelling, {"yaml", "json", "table"}));
  });
  profile::Request request = profile::read_request(*flags.file, load_document);
  for (const std::string& warning : request.warnings) tell(warning);
  if (flags.no_mig) request.card.profiles.clear();

  const policy::mig::Division division = policy::mig::search(request.card, request.gpus.size(), request.workloads);
  // Manifests for the rest would let a pipe into `apply` go ahead without these.
  for (const policy::mig::LeftOut& left : division.left_out) {
    tell(text("{} does not fit: {}", request.workloads[left.workload].name, left.reason));
  }
  if (!division.left_out.empty()) return kRefusal;

  const profile::Advice advice = describe(request, division);
  if (format == AdviceFormat::kYaml) {
    print(as_yaml(advice));
  } else if (format == AdviceFormat::kJson) {
    print(model::indent_json(text("{{\"items\":[{}]}}", join(advice.manifests, ","))));
    for (const std::string& line : advice.conclusions) tell(line);
  } else {
    print(advice.rows, false);
    print(text("\n{}\n", join(advice.conclusions, "\n")));
  }
  return 0;
}

}  // namespace tranche::cli
