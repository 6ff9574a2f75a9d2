// What crosses the C boundary: errors and buffers on the way out, pointers and sizes on the way in.
#pragma once

#include <cfenv>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/json.h"
#include "lodger/lodger.h"
#include "platform/cpu.h"

namespace lodger {

// Inside a catch block: the exception being handled, as an error for the caller.
lodger_error* CurrentError() noexcept;

// Runs the body of a C function. No exception leaves it, and the host's rounding mode and floating-point traps do not
// reach it.
template <class Body>
lodger_error* Guard(Body body) noexcept {
  std::fenv_t host;
  std::fegetenv(&host);
  std::fesetenv(FE_DFL_ENV);
  lodger_error* error = nullptr;
  try {
    const FloatMode mode(Subnormals::kKeep);  // MinGW's fesetenv resets only the x87 unit
    body();
  } catch (...) {
    error = CurrentError();
  }
  std::fesetenv(&host);
  return error;
}

struct FreeBuffer {
  void operator()(lodger_buffer* buffer) const noexcept { lodger_buffer_free(buffer); }
};
using OwnedBuffer = std::unique_ptr<lodger_buffer, FreeBuffer>;

OwnedBuffer NewBuffer(size_t size);
std::byte* ContentsOf(const OwnedBuffer& buffer);
lodger_buffer* BufferOf(std::span<const std::byte> bytes);
lodger_buffer* BufferOf(std::string_view text);

// Each of these throws kInvalidArgument, naming the parameter, for a null pointer that should have pointed somewhere.

// Gives the out-parameter, zeroed.
template <class T>
T& Out(T* pointer, std::string_view name) {
  if (pointer == nullptr) Fail(ErrorCode::kInvalidArgument, "The argument `", name, "` cannot be NULL.");
  return *pointer = T{};
}
std::string_view TextIn(const char* text, uint64_t size, std::string_view name);
std::span<const int32_t> TokensIn(const int32_t* tokens, uint64_t count);
std::string PathIn(const char* path, uint64_t size);
Json JsonIn(const char* text, uint64_t size, std::string_view name);  // an empty object for size 0

}  // namespace lodger
