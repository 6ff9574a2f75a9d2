// The parts of a request that several APIs have. Each function may throw ApiError.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/fields.h"
#include "server/generation.h"

namespace lodger::app::server {

inline constexpr int64_t kMostTokens = INT32_MAX;
inline constexpr int64_t kMostTopLogprobs = 20;

// "stream", the adapter, sampling and constraints, under the library's names.
Order ReadOrder(Fields& body, const ServedModel& model);
// From "lora" or the name in "model". The library takes only a name from a request, and never a path.
void ReadAdapter(Fields& body, const ServedModel& model, JsonObject& request);

// OpenAI's keys for billing, routing and its own caches.
void IgnoreOpenAiMetadata(Fields& body);

// Asks for reasoning or for none, on behalf of the client's `field`.
void SetReasoning(bool wanted, const std::string& field, const ServedModel& model, Order& order);
// OpenAI's levels, of which a template knows only "none" and the rest.
void ReadReasoningEffort(Fields& fields, const char* key, const ServedModel& model, Order& order);

// A string, or an array of parts that have one of `types` and a "text".
std::string ReadText(Fields& fields, const char* key, Keys types, std::string_view separator);

// A tool as the library takes it, from one with a "name", a "description" and the schema under `schema_key`.
std::string FunctionTool(Fields& tool, const char* schema_key);
// `choice` is JSON. Without tools, the values that ask for none are dropped.
void SetTools(const std::vector<std::string>& tools, const std::optional<std::string>& choice,
              std::optional<bool> parallel, Order& order);

// Builds the library's messages from an API that sends a turn in several pieces.
class Transcript {
 public:
  void AddSystem(const std::string& text);
  void AddUser(const std::string& text);
  void AddToolResult(const std::string& call_id, const std::string& text);
  // These three add to the assistant's turn.
  void AddReasoning(const std::string& text);
  void AddAnswer(const std::string& text);
  void AddToolCall(const std::string& id, const std::string& name, const std::string& arguments);

  bool ends_with_answer() const;
  std::string Dump() const;

 private:
  struct Message {
    std::string role;
    std::string text;
    std::string reasoning;
    std::string call_id;
    std::vector<std::string> calls;
  };

  // The last message if it has this role, as many templates insist that roles alternate.
  Message& Turn(const std::string& role);

  std::vector<Message> messages_;
};

// Adds a chat's messages, which are JSON, and the options of its template.
void SetChat(Fields& body, const ServedModel& model, const std::string& messages, Order& order);

}  // namespace lodger::app::server
