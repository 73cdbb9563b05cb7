// What prepares a container for one of the daemon's own roles, and then becomes that.
#pragma once

namespace tranche::kube {

[[noreturn]] void become_daemon();
[[noreturn]] void become_nursery();

}  // namespace tranche::kube
