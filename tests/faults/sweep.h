// Runs a scenario once for each call that it makes of the system, with a fault at that call.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <initializer_list>
#include <string>

#include "faults/trial.h"

namespace lodger::faults {

// It gives whatever must be the same as without a fault. `folder` is empty at its start.
using Scenario = std::function<std::string(Trial& trial, const std::string& folder)>;

// Fails unless faults of each of the `expected` needs made a call fail. By default it takes a seeded sample of the
// faults. LODGER_FAULTS is "all", or another seed.
::testing::AssertionResult SurvivesFaults(std::initializer_list<Need> expected, const Scenario& scenario);

}  // namespace lodger::faults
