// Reads and writes YAML text.
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <sstream>

#include "model/document.h"

namespace tranche::model {
namespace {

// Aliases let a small file stand for a huge or an endless tree.
constexpr unsigned kMostNodes = 100'000;
constexpr std::size_t kMostBytes = 16 << 20;

class Converter {
 public:
  explicit Converter(const std::string& source) : source_(source) {}

  Node convert(const YAML::Node& from, int line, unsigned depth) {
    if (depth > kDeepestDocument || ++nodes_ > kMostNodes) {
      fail(Code::kInvalid, "{}:{}: nested more than {} deep, or more than {} values; check its aliases", source_, line,
           kDeepestDocument, kMostNodes);
    }
    if (bytes_ > kMostBytes) fail(Code::kInvalid, "{}:{}: its aliases make it more than 16 MiB", source_, line);
    Node node{.line = line};
    if (from.IsScalar()) {
      node.kind = Node::Kind::kScalar;
      node.scalar = from.Scalar();
      bytes_ += node.scalar.size();
    } else if (from.IsSequence()) {
      node.kind = Node::Kind::kList;
      for (const auto& item : from) node.children.push_back(convert(item, item.Mark().line + 1, depth + 1));
    } else if (from.IsMap()) {
      node.kind = Node::Kind::kMap;
      for (const auto& entry : from) {
        node.children.push_back(convert(entry.second, entry.first.Mark().line + 1, depth + 1));
        node.children.back().key = entry.first.Scalar();
        bytes_ += entry.first.Scalar().size();
      }
    }
    return node;
  }

 private:
  const std::string& source_;
  unsigned nodes_ = 0;
  std::size_t bytes_ = 0;
};

// Where a document starts with what can start none, such as a comma, yaml-cpp gives an empty one and stays there. So
// LoadAll would gather empty documents until memory ran out.
void require_an_end(const std::string& yaml) {
  struct Progress final : YAML::EventHandler {
    void OnDocumentStart(const YAML::Mark& mark) override {
      if (std::exchange(position, mark.pos) == mark.pos) throw YAML::ParserException(mark, "no value starts like this");
    }
    void OnDocumentEnd() override {}
    void OnNull(const YAML::Mark&, YAML::anchor_t) override {}
    void OnAlias(const YAML::Mark&, YAML::anchor_t) override {}
    void OnScalar(const YAML::Mark&, const std::string&, YAML::anchor_t, const std::string&) override {}
    void OnSequenceStart(const YAML::Mark&, const std::string&, YAML::anchor_t, YAML::EmitterStyle::value) override {}
    void OnSequenceEnd() override {}
    void OnMapStart(const YAML::Mark&, const std::string&, YAML::anchor_t, YAML::EmitterStyle::value) override {}
    void OnMapEnd() override {}

    std::optional<int> position;
  } progress;
  std::istringstream stream(yaml);
  for (YAML::Parser parser(stream); parser.HandleNextDocument(progress);) {
  }
}

// The usual causes of a syntax error that the parser's own message does not name.
const char* likely_cause(const std::string& yaml) {
  const auto has = [&](const char* part) { return yaml.find(part) != std::string::npos; };
  if (has("```")) return "; remove the ``` lines";
  if (has("\n\t")) return "; indent with spaces, not tabs";
  if (has("\xc2\xa0")) return "; replace its non-breaking spaces with plain ones";
  if (yaml.starts_with("//") || has("\n//")) return "; comments start with #";
  return "";
}

// Whether some YAML reader would take the string for a number, a date, a truth value or null.
bool needs_quotes(const std::string& value) {
  constexpr std::string_view kSpecial[] = {"true", "false", "null", "yes", "no", "on", "off", "y", "n"};
  const std::string folded = lower(value);
  return folded.empty() || folded[0] < 'a' || folded[0] > 'z' || std::ranges::count(kSpecial, folded) > 0;
}

void emit(YAML::Emitter& out, const YAML::Node& node) {
  if (node.IsMap()) {
    out << (node.size() == 0 ? YAML::Flow : YAML::Block) << YAML::BeginMap;
    for (const auto& entry : node) {
      out << YAML::Key;
      if (needs_quotes(entry.first.Scalar())) out << YAML::DoubleQuoted;
      emit(out << entry.first.Scalar() << YAML::Value, entry.second);
    }
    out << YAML::EndMap;
  } else if (node.IsSequence()) {
    out << (node.size() == 0 ? YAML::Flow : YAML::Block) << YAML::BeginSeq;
    for (const auto& item : node) emit(out, item);
    out << YAML::EndSeq;
  } else if (node.IsNull()) {
    out << YAML::LowerNull << YAML::Null;
  } else {
    const bool was_string = node.Tag() == "!";
    if (was_string && needs_quotes(node.Scalar())) out << YAML::DoubleQuoted;
    out << node.Scalar();
  }
}

}  // namespace

Document Document::from_yaml(const std::string& yaml, const std::string& source) {
  std::vector<Document> documents = all_from_yaml(yaml, source);
  if (documents.size() > 1)
    fail(Code::kInvalid, "{}:{}: a second document; merge the two", source, documents[1].root_.line);
  return documents.empty() ? Document({}, source) : std::move(documents.front());
}

std::vector<Document> Document::all_from_yaml(const std::string& yaml, const std::string& source) {
  std::vector<YAML::Node> documents;
  try {
    // YAML takes a lone CR for a line break, and yaml-cpp does not.
    std::string lines = yaml;
    if (lines.find('\n') == std::string::npos) std::ranges::replace(lines, '\r', '\n');
    require_an_end(lines);
    documents = YAML::LoadAll(lines);
  } catch (const YAML::Exception& error) {
    // JSON is YAML but for its surrogate pairs, which is how most writers of JSON spell an emoji.
    if (error.msg.starts_with(YAML::ErrorMsg::INVALID_UNICODE) && trim(yaml).starts_with('{'))
      return {from_json(yaml, source)};
    fail(Code::kInvalid, "{}:{}: not valid YAML: {}{}", source, error.mark.line + 1, quote(error.msg),
         likely_cause(yaml));
  }
  Converter converter(source);
  std::vector<Document> converted;
  for (const YAML::Node& document : documents) {
    if (!document.IsNull()) converted.push_back({converter.convert(document, document.Mark().line + 1, 0), source});
  }
  return converted;
}

std::string json_to_yaml(const std::string& json) {
  YAML::Emitter out;
  emit(out, YAML::Load(json));
  return std::string(out.c_str()) + "\n";
}

}  // namespace tranche::model
