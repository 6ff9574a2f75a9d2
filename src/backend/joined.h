// Executables that run one after another, as one.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backend/backend.h"

namespace lodger {

struct ExecutablePart {
  std::shared_ptr<const Plan> plan;
  std::unique_ptr<Executable> executable;
  std::string device;  // for messages
};

// Takes a whole plan's executable, or those of a DividedPlan's parts in order. A part that has thrown kDevice is never
// called again, and every call that would need it throws the same error.
std::unique_ptr<Executable> Join(std::vector<ExecutablePart> parts);

// Adds what a Describe gave to `description`, but for its "warnings", which go to the list.
void MergeFacts(const Json& facts, Json& description, Json::Array& warnings);

}  // namespace lodger
