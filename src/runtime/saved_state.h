// What a conversation's header says of its state, and whether a model can use that.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/json.h"
#include "runtime/conversation_file.h"
#include "runtime/sequence.h"

namespace lodger {

// The members that describe a sequence, and the sequence of such members. The second throws kInvalidArgument.
Json ToSavedState(const SequenceOutline& outline);
SequenceOutline OutlineOfSavedState(const Json& state);

// Empty unless the member is a string. Another release may have written anything.
std::string SavedText(const Json* state, std::string_view key);

// The first member of `maker` that the state does not have alike.
std::optional<std::string> FirstDifference(const Json& maker, const Json& state);

// The result of a restore. `reason` is why no state came of it: a key of the state, "memory" or "no_state".
Json RestoreReport(const ConversationReader& file, size_t restored_tokens, std::string_view reason);

}  // namespace lodger
