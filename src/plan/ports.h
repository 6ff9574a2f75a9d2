// Which buffers each step reads and writes.
#pragma once

#include <vector>

#include "plan/plan.h"

namespace lodger {

// The fields of a step that name buffers.
struct Ports {
  std::vector<BufferId*> inputs;
  std::vector<BufferId*> outputs;
  bool writes_state = false;
};

// Points into the steps, and leaves out the fields that are kNoBuffer.
std::vector<Ports> PortsOf(std::vector<Step>& steps);

}  // namespace lodger
