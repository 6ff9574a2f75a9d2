// Memory straight from the system: it counts only once touched, and all of it goes back when freed.
#pragma once

#include <cstddef>
#include <span>
#include <utility>

namespace lodger {

size_t SystemPageSize();

// Asks for large pages, which spare the TLB when memory is streamed. Touching one byte may then commit a whole one.
void PreferLargePages(std::span<std::byte> memory) noexcept;

// Zeroed and page-aligned.
class SystemMemory {
 public:
  SystemMemory() = default;
  explicit SystemMemory(size_t size);  // throws kOutOfMemory
  SystemMemory(SystemMemory&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  SystemMemory& operator=(SystemMemory&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~SystemMemory();

  std::span<std::byte> bytes() const { return bytes_; }
  template <class T = std::byte>
  T* data() const {
    return reinterpret_cast<T*>(bytes_.data());
  }

 private:
  std::span<std::byte> bytes_;
};

}  // namespace lodger
