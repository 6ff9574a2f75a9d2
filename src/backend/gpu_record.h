// What the cache folder remembers of one risky thing that was tried with a driver. Everything in it can be deleted.
//
// <name>.verdict says how the last attempt ended. <name>.<number>.trying exists during an attempt. Files appear whole,
// and each attempt has its own, so processes never wait for each other.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "platform/crash_marker.h"

namespace lodger {

struct KeptVerdict {
  enum Kind : uint8_t { kNone, kPassed, kFailed, kCrashed };

  Kind kind = kNone;
  std::string reason;  // of a failure
};

// With no folder, or one that cannot be written, it remembers nothing and throws nothing.
class GpuRecord {
 public:
  // `subject` tells this record from the others, and `label` begins its files' names.
  GpuRecord(std::optional<std::string> folder, std::string_view label, std::string_view subject);

  // An abandoned marker becomes the verdict kCrashed. But what has passed before, and is only tried again, may well
  // have been killed by its user: it goes back to kNone, and so has one more chance.
  KeptVerdict Read();
  // Until the result ends, the death of the process counts as a crash.
  std::unique_ptr<CrashMarker> Mark(bool durable);
  void Write(const KeptVerdict& verdict);

  // A sentence, after a space, on how to forget the verdict. Empty if none is kept.
  std::string HowToRetry() const;
  // Why the folder could not be written; empty if it could.
  const std::string& trouble() const { return trouble_; }

 private:
  std::string PathOf(std::string_view suffix) const;
  KeptVerdict ReadVerdict() const;

  std::optional<std::string> folder_;
  std::string name_;
  std::string stuck_marker_;
  std::string trouble_;
};

}  // namespace lodger
