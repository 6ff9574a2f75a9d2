// The ways in which a command ends early. main() turns each into a message and an exit status.
#pragma once

#include <stdexcept>

namespace lodger::app {

// Exit 1. The message says what, where, and what to do.
class Failure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Exit 2: the command line is wrong.
class UsageError : public Failure {
 public:
  using Failure::Failure;
};

// Exit 130: Ctrl-C.
class Interrupted : public std::exception {};

// Exit 0, quietly: the reader of standard output has all it wants, as with `| head`.
class OutputClosed : public std::exception {};

}  // namespace lodger::app
