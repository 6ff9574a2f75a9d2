// An error as a value, to carry from one thread to another or out of the library.
#pragma once

#include <string>

#include "base/error.h"

namespace lodger {

struct Failure {
  ErrorCode code = ErrorCode::kOutOfMemory;
  std::string message;  // empty if there was no memory for it

  // Inside a catch block: the exception being handled, whatever its type.
  static Failure Current() noexcept;
  static Failure Cancelled() noexcept;
  [[noreturn]] void Throw() const;
};

}  // namespace lodger
