// Memory straight from the system: it counts only once touched, and all of it goes back when freed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>

namespace lodger {

size_t SystemPageSize();

// What the process could take now without the system swapping or killing it. Empty if the system does not tell.
std::optional<uint64_t> AvailableMemory();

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

  // Gives the pages back but keeps the addresses. Each page then reads as zeros, or as it did before.
  void Discard() const noexcept;

  std::span<std::byte> bytes() const { return bytes_; }
  template <class T = std::byte>
  T* data() const {
    return reinterpret_cast<T*>(bytes_.data());
  }

 private:
  std::span<std::byte> bytes_;
};

}  // namespace lodger
