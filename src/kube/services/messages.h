#pragma once

#include "base/error.h"
#include "kube/services/node.pb.h"

namespace tranche::kube {

template <typename Message>
Message parsed(const std::string& bytes) {
  Message message;
  if (!message.ParseFromString(bytes)) fail(Code::kInvalid, "a message is not a valid {}", message.GetTypeName());
  return message;
}

}  // namespace tranche::kube
