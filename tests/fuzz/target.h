// The fuzzers' targets. Each takes an input as far as a user's would go, and throws Error if it is refused.
#pragma once

#include <string_view>

#include "base/error.h"
#include "fuzz/bundle.h"

namespace lodger::fuzz {

void UseModel(const Bundle& input);
void UseTokenizer(const Bundle& input);
void UseTemplate(const Bundle& input);
void UseGrammar(const Bundle& input);
void UseRequest(const Bundle& input);
void UseConversation(const Bundle& input);
void UseServer(const Bundle& input);
void UseHub(const Bundle& input);

struct Target {
  std::string_view name;
  void (*use)(const Bundle& input);
  std::string_view favoured;  // most mutations go to the parts whose names end so
  std::string_view spared;    // and none to the part of this name
};

// Aborts for an unknown name.
const Target& TargetNamed(std::string_view name);

// Aborts, which makes the input a finding.
void Require(bool holds, std::string_view what);

// The message of the error with which the library refuses the work, or else nothing. Any other failure is a finding.
template <class Work>
std::string RefusalOf(Work work) {
  try {
    work();
    return "";
  } catch (const Error& error) {
    Require(error.code() != ErrorCode::kInternal && error.what()[0] != '\0', Concat("not this error: ", error.what()));
    return error.what();
  }
}

}  // namespace lodger::fuzz
