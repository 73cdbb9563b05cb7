#include "model/pod.h"

#include "model/json_text.h"

namespace tranche::model {
namespace {

std::string parse_kubernetes_name(std::string_view spelling) {
  constexpr std::size_t kLongest = 253;
  if (spelling.empty() || spelling.size() > kLongest ||
      spelling.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-.") != std::string_view::npos) {
    fail(Code::kInvalid, "{} is not a name in Kubernetes", quote(spelling));
  }
  return std::string(spelling);
}

}  // namespace

PodSpec read_pod(const Field& field) {
  field.allow({"name", "container", "memo", "processMemory", "processThreadPercent"});
  PodSpec pod{field["name"].parse(parse_kubernetes_name)};
  if (const auto container = field.find("container")) pod.container = container->parse(parse_kubernetes_name);
  if (const auto memo = field.find("memo")) {
    pod.memo = memo->string();
    if (pod.memo.size() > kLongestMemoBytes) memo->reject(text("it has more than {} bytes", kLongestMemoBytes));
  }
  if (const auto memory = field.find("processMemory")) pod.process_memory_bytes = memory->parse(parse_bytes);
  if (const auto threads = field.find("processThreadPercent")) pod.process_thread_percent = threads->integer(1U, 100U);
  return pod;
}

std::string encode_pod(const PodSpec& pod) {
  Members members{{"name", pod.name}};
  if (!pod.container.empty()) members.emplace_back("container", pod.container);
  if (!pod.memo.empty()) members.emplace_back("memo", pod.memo);
  if (pod.process_memory_bytes) members.emplace_back("processMemory", spell(Size(*pod.process_memory_bytes)));
  if (pod.process_thread_percent) members.emplace_back("processThreadPercent", *pod.process_thread_percent);
  return object(members).text;
}

}  // namespace tranche::model
