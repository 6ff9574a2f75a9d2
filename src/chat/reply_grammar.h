// The grammar of a whole reply: its reasoning, and then a document, or text and calls.
#pragma once

#include <memory>

#include "chat/reply_plan.h"

namespace lodger {

// ReplyReader takes each text of it apart in just the way that it was put together here.
std::shared_ptr<const grammar::Grammar> BuildReplyGrammar(const ReplyPlan& plan, const ReplyOptions& options,
                                                          std::shared_ptr<const grammar::TokenTrie> trie);

}  // namespace lodger
