#include "capi/boundary.h"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <new>

#include "base/utf8.h"
#include "platform/thread_storage.h"
#include "runtime/failure.h"

// Both are followed, in the same allocation, by what they hold and a zero byte.
struct lodger_error {
  int32_t code;
  const char* message;
};

struct alignas(std::max_align_t) lodger_buffer {
  uint64_t size;
};

namespace lodger {
namespace {

constexpr uint64_t kMaxInputBytes = uint64_t{1} << 30;
constexpr uint64_t kMaxJsonBytes = uint64_t{64} << 20;

constexpr lodger_error kOutOfMemory = {LODGER_ERROR_OUT_OF_MEMORY,
                                       "There is not enough memory. Close other programs, or use a smaller model, "
                                       "a shorter context or fewer streams."};

static_assert(static_cast<int32_t>(ErrorCode::kInvalidArgument) == LODGER_ERROR_INVALID_ARGUMENT &&
              static_cast<int32_t>(ErrorCode::kDevice) == LODGER_ERROR_DEVICE &&
              static_cast<int32_t>(ErrorCode::kBadConversation) == LODGER_ERROR_BAD_CONVERSATION);

void CheckInput(const void* data, uint64_t count, uint64_t limit, std::string_view name) {
  if (data == nullptr && count > 0) {
    Fail(ErrorCode::kInvalidArgument, "The argument `", name, "` is NULL, but its size is ", Grouped(count), ".");
  }
  if (count > limit) {
    Fail(ErrorCode::kLimit, "The argument `", name, "` has the size ", Grouped(count), "; the limit is ",
         Grouped(limit), ".");
  }
}

}  // namespace

lodger_error* CurrentError() noexcept {
  AskForReadyThreadStorage();
  try {
    const Failure failure = Failure::Current();
    const std::string message = RepairUtf8(failure.message);
    void* memory = message.empty() ? nullptr : std::calloc(1, sizeof(lodger_error) + message.size() + 1);
    if (memory != nullptr) {
      char* text = static_cast<char*>(memory) + sizeof(lodger_error);
      std::copy(message.begin(), message.end(), text);
      return new (memory) lodger_error{static_cast<int32_t>(failure.code), text};
    }
  } catch (...) {
    // Only memory can have run out.
  }
  return const_cast<lodger_error*>(&kOutOfMemory);
}

OwnedBuffer NewBuffer(size_t size) {
  const bool sane = size < std::numeric_limits<size_t>::max() / 2;
  void* memory = sane ? std::malloc(sizeof(lodger_buffer) + size + 1) : nullptr;
  if (memory == nullptr) throw std::bad_alloc();
  OwnedBuffer buffer(new (memory) lodger_buffer{size});
  ContentsOf(buffer)[size] = std::byte{0};
  return buffer;
}

std::byte* ContentsOf(const OwnedBuffer& buffer) { return reinterpret_cast<std::byte*>(buffer.get() + 1); }

lodger_buffer* BufferOf(std::span<const std::byte> bytes) {
  OwnedBuffer buffer = NewBuffer(bytes.size());
  std::copy(bytes.begin(), bytes.end(), ContentsOf(buffer));
  return buffer.release();
}

lodger_buffer* BufferOf(std::string_view text) { return BufferOf(std::as_bytes(std::span(text))); }

std::string_view TextIn(const char* text, uint64_t size, std::string_view name) {
  CheckInput(text, size, kMaxInputBytes, name);
  return size == 0 ? std::string_view("") : std::string_view(text, size);
}

std::span<const int32_t> TokensIn(const int32_t* tokens, uint64_t count) {
  CheckInput(tokens, count, kMaxInputBytes / sizeof(int32_t), "tokens");
  return {tokens, static_cast<size_t>(count)};
}

std::string PathIn(const char* path, uint64_t size) {
  const std::string_view text = TextIn(path, size, "path");
  if (text.empty()) Fail(ErrorCode::kInvalidArgument, "The path is empty.");
  if (text.find('\0') != std::string_view::npos) {
    Fail(ErrorCode::kInvalidArgument, "The path ", Quoted(text),
         " has a zero byte. Its size must leave out the terminator.");
  }
  return std::string(text);
}

Json JsonIn(const char* text, uint64_t size, std::string_view name) {
  CheckInput(text, size, kMaxJsonBytes, name);
  return size == 0 ? Json(Json::Object()) : Json::Parse({text, static_cast<size_t>(size)}, Concat("The ", name));
}

}  // namespace lodger

int32_t lodger_error_code(const lodger_error* error) { return error != nullptr ? error->code : 0; }
const char* lodger_error_message(const lodger_error* error) { return error != nullptr ? error->message : ""; }

void lodger_error_free(lodger_error* error) {
  if (error != &lodger::kOutOfMemory) std::free(error);
}

const void* lodger_buffer_data(const lodger_buffer* buffer) { return buffer != nullptr ? buffer + 1 : nullptr; }
uint64_t lodger_buffer_size(const lodger_buffer* buffer) { return buffer != nullptr ? buffer->size : 0; }
void lodger_buffer_free(lodger_buffer* buffer) { std::free(buffer); }
