// The doctor's report on GPUs.
#pragma once

#include <string>

#include "backend/gpu_roster.h"

namespace lodger {

// An item of the doctor's "problems".
Json Problem(std::string what, std::string why, std::string fix);

// Adds an entry for each interface, and then one for each of their devices. Gives the device that "auto" tries first.
std::string ExamineGpus(GpuRoster& roster, Json::Array& devices, Json::Array& problems);

}  // namespace lodger
