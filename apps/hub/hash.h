// The two hashes by which the hub names files.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace lodger::app::hub {

class Hash {
 public:
  // Of files in Git LFS.
  static Hash Sha256();
  // Of the other files: SHA-1 over a header with the size, then the contents.
  static Hash GitBlob(uint64_t size);

  void Add(std::string_view bytes);
  // In lower-case hexadecimal.
  std::string Digest() const;

 private:
  using State = std::array<uint32_t, 8>;
  using Compress = void (*)(State&, const char* block);

  Hash(const State& state, int words, Compress compress) : state_(state), words_(words), compress_(compress) {}

  State state_;
  int words_;
  Compress compress_;
  uint64_t size_ = 0;
  std::string partial_block_;
};

}  // namespace lodger::app::hub
