// The kubelet's DRA plugin. Any call may come again, and then changes nothing.
#pragma once

#include "base/guarded.h"
#include "kube/node/context.h"
#include "kube/services/rpc.h"

namespace tranche::kube {

class DraService {
 public:
  explicit DraService(Context& context) : context_(context) {}

  // Listens or stops listening, and says whether the kubelet has taken it on.
  std::optional<model::Check> sync(bool wanted);

  std::vector<Lodging> prepare(const Json& claim);  // for any thread

 private:
  void listen(const std::string& socket);
  std::string prepare_all(const std::string& request);
  std::string unprepare_all(const std::string& request);
  std::vector<Lodging> keep_present(const Json& claim);
  std::vector<Json> pods_of(const Json& claim) const;
  void require_one_claim_each(const Json& claim, const Json& pod) const;
  std::vector<Lodging> lodgings_of(const std::string& claim_uid) const;

  Context& context_;
  Guarded<std::string> refusal_;  // empty once it is registered
  std::optional<RpcServer> server_;
};

}  // namespace tranche::kube
