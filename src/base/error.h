// The one exception type that the library throws, and helpers that word its message.
#pragma once

#include <concepts>
#include <cstdint>
#include <exception>
#include <string>
#include <string_view>
#include <utility>

namespace lodger {

// The values are those of LODGER_ERROR_* in the C header.
enum class ErrorCode : int32_t {
  kInvalidArgument = 1,
  kNotFound = 2,
  kIo = 3,
  kBadModel = 4,
  kUnsupported = 5,
  kTemplate = 6,
  kContextFull = 7,
  kLimit = 8,
  kOutOfMemory = 9,
  kCancelled = 10,
  kClosed = 11,
  kInvalidHandle = 12,
  kInternal = 13,
  kBusy = 14,
  kDevice = 15,
  kBadConversation = 16,
};

class Error : public std::exception {
 public:
  Error(ErrorCode code, std::string message) : code_(code), message_(std::move(message)) {}
  ErrorCode code() const noexcept { return code_; }
  const char* what() const noexcept override { return message_.c_str(); }

 private:
  ErrorCode code_;
  std::string message_;
};

namespace detail {
void AppendPart(std::string& out, std::string_view part);
void AppendPart(std::string& out, char part);
void AppendPart(std::string& out, double part);
void AppendPart(std::string& out, float part);
template <std::integral T>
void AppendPart(std::string& out, T part) {
  out += std::to_string(part);
}
}  // namespace detail

// Joins strings, characters and numbers.
template <class... Parts>
std::string Concat(const Parts&... parts) {
  std::string out;
  (detail::AppendPart(out, parts), ...);
  return out;
}

// Throws an Error whose message is the parts joined. A message says what, where, and what to do.
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void Fail(ErrorCode code, const Parts&... parts) {
  throw Error(code, Concat(parts...));
}

// 91226112 becomes "91,226,112".
std::string Grouped(uint64_t number);

// Text from a file or a caller, made fit for a message: quoted, cut to a readable length, with control characters
// and broken UTF-8 escaped.
std::string Quoted(std::string_view text);

}  // namespace lodger
