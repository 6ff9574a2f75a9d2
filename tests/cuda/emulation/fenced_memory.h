// Memory for kernels, in which a stray access does not go unseen.
#pragma once

#include <cstddef>
#include <cstdint>

namespace lodger::emulation {

// A NaN as a float, as two halves and as two BF16 values, and far out of range as an index.
inline constexpr uint32_t kUnwritten = 0x7fc57fc5;

void FillAsUnwritten(std::byte* start, size_t bytes);

// The bytes start at a multiple of 16, and as near as that allows to a fence of pages that nothing may touch. The
// address sanitizer, where there is one, also watches the bytes on either side.
class FencedMemory {
 public:
  explicit FencedMemory(size_t capacity);  // throws std::bad_alloc
  FencedMemory(const FencedMemory&) = delete;
  FencedMemory& operator=(const FencedMemory&) = delete;
  ~FencedMemory();

  // At most the capacity. It moves data().
  void Resize(size_t bytes);

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }
  bool Holds(const void* address) const { return address >= data_ && address < data_ + size_; }

 private:
  size_t room_;  // the capacity, in whole pages
  std::byte* pages_;
  std::byte* data_ = nullptr;
  size_t size_ = 0;
};

// Makes the address sanitizer forget frames that never returned.
void ForgetFrames(std::byte* stack, size_t bytes);

}  // namespace lodger::emulation
