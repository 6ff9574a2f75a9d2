// Results on standard output; messages and progress on standard error. Nothing that passes through here can steer a
// terminal.
#pragma once

#include <chrono>
#include <string>
#include <string_view>

namespace lodger::app {

// Byte for byte, unless standard output is a terminal. Throws OutputClosed, or Failure if the disk is full.
void Print(std::string_view text);
void PrintJson(std::string_view json);

// A line on standard error that starts with the program's name.
void Note(std::string_view message);

enum class Style { kBold, kDim };

// `text` in that style, if standard error is a terminal and NO_COLOR allows it.
std::string Styled(Style style, std::string_view text);

// A bar that redraws itself on a terminal; elsewhere, a line now and then. Quick work shows nothing.
class Progress {
 public:
  explicit Progress(std::string label);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void Update(double fraction, std::string_view detail = "");

 private:
  using Clock = std::chrono::steady_clock;

  std::string label_;
  bool redraws_;
  bool drawn_ = false;
  Clock::time_point next_;
};

}  // namespace lodger::app
