// The launches of the steps that multiply by weights.
#pragma once

#include "backend/gpu/script.h"

namespace lodger::gpu {

void AddLinear(ScriptWriter& writer, const LinearStep& step, const StepLayout& layout);
void AddExperts(ScriptWriter& writer, const ExpertsStep& step, const StepLayout& layout);

}  // namespace lodger::gpu
