// The audit log's rows.
#pragma once

#include <optional>

#include "model/audit.h"
#include "store/database.h"

namespace tranche::store {

model::Anchor read_audit_head(Database& database);

// Adds the record after `head`, which it moves on.
void append_audit(Database& database, model::AuditRecord record, model::Anchor& head);

model::AuditPage read_audit(Database& database, std::optional<std::int64_t> after, std::int64_t limit);

}  // namespace tranche::store
