// Where in a chat's prompt later requests are likely to part from it.
#pragma once

#include <cstdint>
#include <span>

#include "base/json.h"
#include "runtime/job.h"

namespace lodger {

// Sets the job's `opening` and `asks` from the request that its tokens and checkpoint were made of.
void MarkLandmarks(const Json& body, std::span<const int32_t> end_tokens, Job& job);

// Sets the job's `opening` to its first `length` tokens, if those are worth a checkpoint of their own.
void MarkOpening(int32_t length, Job& job);

}  // namespace lodger
