#include "model/audit.h"

#include <algorithm>

#include "model/codec.h"
#include "model/sha256.h"

namespace tranche::model {
namespace {

constexpr std::size_t kLongestText = 1000;

std::string printable(std::string_view value) {
  std::string result;
  for (const char letter : value) {
    if (letter >= ' ' && letter <= '~') {
      result += letter;
    } else {
      result += text("\\x{:02x}", static_cast<unsigned char>(letter));
    }
  }
  if (result.size() > kLongestText) result.replace(kLongestText - 3, std::string::npos, "...");
  return result;
}

// No field of a chained record holds a line break, so no other record gives the same lines.
std::string hash_of(const AuditRecord& record, const std::string& previous) {
  const Actor& actor = record.actor;
  const std::string lines =
      text("{}\n{}\n{}\n{}\n{}\n{}\n{}\n{}\n{}\n{}\n{}\n{}\n{}\n{}\n", previous, record.number, record.time, actor.kind,
           actor.account, actor.uid, actor.pid, record.action, record.partition, record.partition_uid, record.tenant,
           record.outcome, record.detail, record.count);
  return sha256_hex(lines);
}

std::string or_null(const std::string& value) { return value.empty() ? "null" : json_string(value); }
std::string or_null(std::int64_t id) { return id == kUnknownId ? "null" : std::to_string(id); }

std::string to_json(const AuditRecord& record) {
  const Actor& actor = record.actor;
  return text(R"({{"apiVersion":"{}","kind":"AuditRecord","metadata":{{"name":"{}","tenant":{}}},"spec":{{}},)"
              R"("status":{{"time":{},"actor":{{"kind":{},"account":{},"uid":{},"pid":{}}},"action":{},)"
              R"("partition":{},"partitionUid":{},"outcome":{},"detail":{},"count":{},"hash":{}}}}})",
              kApiVersion, record.number, or_null(record.tenant), json_string(record.time), json_string(actor.kind),
              or_null(actor.account), or_null(actor.uid), or_null(actor.pid), json_string(record.action),
              or_null(record.partition), or_null(record.partition_uid), json_string(record.outcome),
              json_string(record.detail), record.count, json_string(record.hash));
}

std::string items_of(const std::vector<AuditRecord>& records) {
  std::string items;
  for (const AuditRecord& record : records) items.append(items.empty() ? "" : ",").append(to_json(record));
  return items;
}

std::string string_or_empty(const Field& parent, std::string_view key) {
  const auto field = parent.find(key);
  return field ? field->string() : "";
}

std::int64_t signed_number(const Field& field) {
  const auto number = parse_integer<std::int64_t>(field.string());
  if (!number) field.reject("expected a whole number");
  return *number;
}

std::int64_t id_or_unknown(const Field& parent, std::string_view key) {
  const auto field = parent.find(key);
  return field ? signed_number(*field) : kUnknownId;
}

AuditRecord read_record(const Field& field) {
  const Field metadata = field["metadata"];
  const Field status = field["status"];
  const Field actor = status["actor"];
  return {.number = signed_number(metadata["name"]),
          .time = status["time"].string(),
          .actor = {actor["kind"].string(), string_or_empty(actor, "account"), id_or_unknown(actor, "uid"),
                    id_or_unknown(actor, "pid")},
          .action = status["action"].string(),
          .partition = string_or_empty(status, "partition"),
          .partition_uid = string_or_empty(status, "partitionUid"),
          .tenant = string_or_empty(metadata, "tenant"),
          .outcome = status["outcome"].string(),
          .detail = status["detail"].string(),
          .count = signed_number(status["count"]),
          .hash = status["hash"].string()};
}

[[noreturn]] void broken(std::int64_t number, const std::string& cause) {
  fail(Code::kRefused, "the audit log is broken at record {}: {}", number, cause);
}

}  // namespace

std::string spell_anchor(const Anchor& anchor) { return text("{}:{}", anchor.number, printable(anchor.hash)); }

Anchor parse_anchor(std::string_view spelling) {
  const std::size_t colon = spelling.find(':');
  Anchor anchor{parse_integer<std::int64_t>(spelling.substr(0, colon)).value_or(0), lower(spelling.substr(colon + 1))};
  if (colon == std::string_view::npos || anchor.number < 1 || anchor.hash.size() != Anchor().hash.size() ||
      anchor.hash.find_first_not_of(kHexDigits) != std::string::npos) {
    fail(Code::kInvalid,
         "{} is not an anchor; give a record's number, a colon and its 64 hexadecimal digits, as in the system log",
         quote(spelling));
  }
  return anchor;
}

void make_printable(AuditRecord& record) {
  for (std::string* field : {&record.time, &record.actor.kind, &record.actor.account, &record.action, &record.partition,
                             &record.partition_uid, &record.tenant, &record.outcome, &record.detail, &record.hash}) {
    *field = printable(*field);
  }
}

void chain(AuditRecord& record, Anchor& head) {
  if (head.number == INT64_MAX) broken(head.number, "no record can follow it; see docs/audit.md");
  make_printable(record);
  record.number = head.number + 1;
  record.hash = hash_of(record, head.hash);
  head = {record.number, record.hash};
}

ChainVerifier::ChainVerifier(std::vector<Anchor> anchors) : anchors_(std::move(anchors)) {
  std::ranges::sort(anchors_, std::greater(), &Anchor::number);
}

void ChainVerifier::add(const AuditRecord& record) {
  const std::int64_t expected = head_.number + 1;
  if (record.number < expected) broken(record.number, text("it was inserted, since record {} is due", expected));
  if (record.number > expected) broken(expected, text("it was removed, and the next one is {}", record.number));
  if (record.hash != hash_of(record, head_.hash)) {
    broken(record.number,
           "its hash does not follow from its content and the record before; it was edited, moved or inserted, or the "
           "one before was replaced");
  }
  head_ = {record.number, record.hash};
  for (; !anchors_.empty() && anchors_.back().number == head_.number; anchors_.pop_back()) {
    if (anchors_.back().hash == head_.hash) continue;
    broken(head_.number,
           "its hash is not the anchor's; the chain was rewritten there or earlier, or the anchor is another log's");
  }
}

Anchor ChainVerifier::finish() const {
  if (anchors_.empty()) return head_;
  broken(head_.number + 1, text("the log ends before it, but an anchor names record {}; its end was cut off, or the "
                                "anchor is another log's",
                                anchors_.front().number));
}

std::string encode_audit(const std::vector<AuditRecord>& records) {
  return text(R"({{"items":[{}]}})", items_of(records));
}

std::string encode_audit(const AuditPage& page) {
  return text(R"({{"items":[{}],"last":{}}})", items_of(page.records), page.last);
}

void read(const Field& field, AuditPage& page) {
  for (const Field& item : field["items"].items()) page.records.push_back(read_record(item));
  page.last = signed_number(field["last"]);
}

}  // namespace tranche::model
