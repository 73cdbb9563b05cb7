// The GPU Fractioning annotations, which a scheduler such as KAI writes for each container.
#pragma once

#include "kube/plan/allotment.h"

namespace tranche::kube {

std::string partition_of_fraction(const Json& pod, const std::string& container);

// A bad value is refused with its key.
Lodging lodge_fraction(const Json& pod, const std::string& container, const std::vector<Offer>& offers);

// A runtime's account of what it runs. It cuts a long one into parts, the pods and the containers each for themselves,
// so a container may come before or after its pod.
class Census {
 public:
  struct Container {
    std::string id;
    std::string sandbox;
    std::string name;
  };
  struct Part {
    std::map<std::string, Json> pods;  // by their sandboxes
    std::vector<Container> uncapped;
    bool more = false;
  };
  struct Stray {
    Json pod;
    Container container;
  };

  // With the last part: the containers that ask for a fraction, and have no cap.
  std::vector<Stray> take(Part part);

 private:
  Part so_far_;
};

}  // namespace tranche::kube
