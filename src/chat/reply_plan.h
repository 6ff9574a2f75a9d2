// The shape of one reply: what may come in it, and how it is to be read. It is worked out on the caller's thread.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "chat/call_format.h"
#include "chat/reply_vocabulary.h"
#include "chat/request.h"
#include "text/grammar/rules.h"
#include "text/grammar/schema.h"

namespace lodger {

struct CallableTool {
  std::string name;
  grammar::Schema schema;
  std::vector<grammar::Schema::Property> properties;  // if the format writes them one by one
};

// It points into neither the request nor the model.
struct ReplyPlan {
  enum class Reasoning : uint8_t { kNever, kMay, kOpen };
  enum class Answer : uint8_t { kText, kDocument, kNone };  // what there may be other than calls

  bool parse = false;
  bool strip_space = false;  // the reply's first space is the tokenizer's
  MarkerTokens markers;

  Reasoning reasoning = Reasoning::kNever;
  ReasoningFormat reasoning_format;
  Answer answer = Answer::kText;

  const CallFormat* format = nullptr;  // null if the request has no tools
  std::vector<CallableTool> tools;     // those that may be called
  uint64_t id_seed = 0;

  bool constrained = false;
  std::shared_ptr<const grammar::Grammar> grammar;  // if so; the reader does not need it
};

struct ReplyPrompt {
  std::span<const int32_t> tokens;
  std::string_view template_source;    // empty for a raw prompt
  const CallFormat* format = nullptr;  // that the prompt asks for
};

// For a reply that is only text.
ReplyPlan PlanPlainReply(const Request& request, std::span<const int32_t> prompt, const Tokenizer& tokenizer);
// For one that is parsed. Throws, with its path, for a constraint or a tool's schema that cannot be enforced.
ReplyPlan PlanReply(const Request& request, const ReplyPrompt& prompt, const ReplyVocabulary& vocabulary);

}  // namespace lodger
