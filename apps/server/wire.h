// The pieces of a response that several APIs have.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "common/json.h"
#include "server/generation.h"

namespace lodger::app::server {

std::string NewId(std::string_view prefix);
// Seconds since 1970.
std::string UnixTime();

// Server-sent events: one with only data, and one that has `type` as its name and as its first member.
std::string DataEvent(std::string_view data);
std::string TypedEvent(std::string_view type, const JsonObject& members);

// In OpenAI's shape.
std::string LogprobsJson(std::span<const TokenLogprobs> tokens);

// Lodger's own addition to a finished reply.
std::string TimingsJson(const Tally& tally);

}  // namespace lodger::app::server
