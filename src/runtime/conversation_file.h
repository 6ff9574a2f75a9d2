// The file of a saved conversation, as docs/conversations.md gives it. Its state is opaque here.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "base/hasher.h"
#include "base/json.h"
#include "base/progress.h"
#include "platform/file.h"

namespace lodger {

// Throws kInvalidArgument unless it is an array of objects that each have a role.
void CheckSavedMessages(const Json& messages);

class ConversationReader {
 public:
  // Checks the whole file. Throws kBadConversation, or kUnsupported for a later format.
  ConversationReader(const std::string& path, Progress& progress);

  const Json& messages() const { return *header_.Find("messages"); }
  // What the header says of the state; null if there is none.
  const Json* state() const { return header_.Given("state"); }

  uint64_t state_bytes_left() const { return unread_.size(); }
  // The state's next bytes. Those given before leave the process's memory.
  std::span<const std::byte> TakeState(size_t size);

  [[noreturn]] void FailDamaged(std::string_view why) const;

 private:
  void CheckSum(Progress& progress) const;

  MappedFile file_;
  Json header_;
  std::span<const std::byte> unread_;
};

// Until Commit, whatever is at the path stays as it is.
class ConversationWriter {
 public:
  ConversationWriter(const std::string& path, const Json& messages, const Json& state, uint64_t state_bytes);

  void Append(std::span<const std::byte> bytes);
  void Commit();

 private:
  AtomicFile file_;
  Hasher checksum_;
};

}  // namespace lodger
