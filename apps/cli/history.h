// The messages of a conversation, and the file that --conversation keeps them in.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cli/commands.h"
#include "cli/reply.h"
#include "lodger/lodger.hpp"

namespace lodger::app {

// Throws Failure if the file could not be read or written later, so that this costs neither a load nor a reply.
void CheckConversationFile(const std::string& path);

class History {
 public:
  // Goes on from the file, if there is one. `options` is what ReplyOptions gave.
  History(const Model& model, const Arguments& arguments, const JsonObject& options);

  // What the library said of the file; null if there was none.
  const Json& restored() const { return restored_; }
  // The command runs no tool. After a reply with calls, the user gives their results, one message for each.
  const std::vector<ToolCall>& unanswered() const { return unanswered_; }

  // Keeps only the system message.
  void Clear();
  // The user's text as the next message: a question, or the result of a call.
  std::string MessageFor(const std::string& text) const;
  // Adds a message that needs no reply yet.
  void Add(const std::string& message);
  // The whole conversation is sent each time; the library finds the part that it has already read.
  Stream Start(const std::string& message) const;
  // A message that gets no answer is forgotten, so the roles keep alternating. Gives whether it was added.
  bool Add(const std::string& message, const Reply& reply);
  void Save() const;

 private:
  void Restore();
  void SetSystemMessage();

  const Model& model_;
  const Arguments& arguments_;
  const JsonObject& options_;
  Json restored_;
  std::vector<std::string> messages_;
  std::vector<ToolCall> unanswered_;
  uint64_t dropped_ = 0;
};

}  // namespace lodger::app
