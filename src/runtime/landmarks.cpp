#include "runtime/landmarks.h"

#include <algorithm>

#include "runtime/sequence.h"

namespace lodger {
namespace {

bool HasRole(const Json& message, const char* role) {
  const Json* given = message.is_object() ? message.Find("role") : nullptr;
  return given != nullptr && *given == Json(role);
}

}  // namespace

void MarkLandmarks(const Json& body, std::span<const int32_t> end_tokens, Job& job) {
  const Json* given = body.Find("messages");
  if (given == nullptr || !given->is_array() || given->AsArray("").empty()) return;
  const Json::Array& messages = given->AsArray("");
  job.asks = HasRole(messages.back(), "user");

  // Templates list tools in a system message, whether or not the request has one.
  const Json* tools = body.Find("tools");
  const bool has_tools = tools != nullptr && tools->is_array() && !tools->AsArray("").empty();
  if (!has_tools && !HasRole(messages.front(), "system") && !HasRole(messages.front(), "developer")) return;
  MarkOpening(static_cast<int32_t>(std::ranges::find_first_of(job.tokens, end_tokens) - job.tokens.begin()) + 1, job);
}

void MarkOpening(int32_t length, Job& job) {
  if (length >= Sequence::kWorthACheckpoint && length < job.checkpoint.value_or(0)) job.opening = length;
}

}  // namespace lodger
