// A count of work, so that no schema, pattern or grammar can hold a thread for long.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/error.h"

namespace lodger::grammar {

// A step is about one word written or compared, so steps bound memory as well as time.
class Budget {
 public:
  static constexpr size_t kStepsToCompile = size_t{1} << 25;
  static constexpr size_t kStepsForToken = size_t{1} << 23;

  void StartToken() {
    left_ = kStepsForToken;
    compiling_ = false;
  }

  void Spend(size_t steps) {
    if (steps > left_) Refuse();
    left_ -= steps;
  }

  size_t spent_compiling() const { return kStepsToCompile - left_; }
  size_t spent_on_token() const { return kStepsForToken - left_; }

 private:
  [[noreturn]] void Refuse() const {
    if (compiling_) {
      Fail(ErrorCode::kLimit, "The constraint takes more than ", Grouped(kStepsToCompile),
           " steps to compile. Make it smaller, or combine fewer patterns and alternatives.");
    }
    Fail(ErrorCode::kLimit, "The constraint takes more than ", Grouped(kStepsForToken),
         " steps for one token. Rewrite it so that a text can match in fewer ways.");
  }

  size_t left_ = kStepsToCompile;
  bool compiling_ = true;
};

}  // namespace lodger::grammar
