// From what the user calls a model to an open one.
#pragma once

#include <optional>
#include <string>

#include "cli/commands.h"
#include "hub/hub.h"
#include "lodger/lodger.hpp"

namespace lodger::app {

// Nothing if `model` is a path that exists. Throws Failure, with a hint, if it is neither that nor a hub name.
std::optional<hub::Name> HubNameOf(const std::string& model);

// Adds --quant to a hub name, which may already have the same one.
hub::Name WithQuant(hub::Name name, const std::optional<std::string>& quant);

// Has the library check the loading options for `name`, so that a slip does not cost a download.
hub::Approval CheckOptionsFirst(const Arguments& arguments, const hub::Name& name);

// Weights are not downloaded just to be looked at.
hub::Need NeedToInspect(const Arguments& arguments);

struct Location {
  std::string path;
  std::string options;  // for loading
};

// Finds `arguments.model`, downloading what it needs.
Location LocateModel(const Arguments& arguments, hub::Need need);
Model OpenModel(const Arguments& arguments, hub::Need need);

}  // namespace lodger::app
