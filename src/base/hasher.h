// XXH3's 128-bit hash.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace lodger {

class Hasher {
 public:
  static constexpr size_t kDigits = 32;

  Hasher();
  Hasher(const Hasher&) = delete;
  Hasher& operator=(const Hasher&) = delete;
  ~Hasher();

  Hasher& Add(std::span<const std::byte> bytes) noexcept;
  Hasher& Add(std::string_view text) noexcept { return Add(std::as_bytes(std::span(text))); }
  std::string Hex() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lodger
