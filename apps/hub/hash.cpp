// SHA-1 and SHA-256, as FIPS 180-4 defines them.
#include "hub/hash.h"

#include <algorithm>
#include <bit>

namespace lodger::app::hub {
namespace {

constexpr size_t kBlockBytes = 64;

// The first 32 bits of the fractions of the cube roots of the first 64 primes.
constexpr std::array<uint32_t, 64> kRoundConstants = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};

std::array<uint32_t, 16> BigEndianWords(const char* block) {
  std::array<uint32_t, 16> words;
  for (uint32_t& word : words) {
    const auto byte = [&](int i) -> uint32_t { return static_cast<uint8_t>(block[i]); };
    word = byte(0) << 24 | byte(1) << 16 | byte(2) << 8 | byte(3);
    block += 4;
  }
  return words;
}

void CompressSha256(std::array<uint32_t, 8>& state, const char* block) {
  using std::rotr;
  std::array<uint32_t, 16> w = BigEndianWords(block);
  auto [a, b, c, d, e, f, g, h] = state;
#pragma GCC unroll 64
  for (size_t t = 0; t < 64; ++t) {
    if (t >= 16) {
      const uint32_t x = w[(t - 15) % 16];
      const uint32_t y = w[(t - 2) % 16];
      w[t % 16] += (rotr(x, 7) ^ rotr(x, 18) ^ (x >> 3)) + w[(t - 7) % 16] + (rotr(y, 17) ^ rotr(y, 19) ^ (y >> 10));
    }
    const uint32_t t1 =
        h + (rotr(e, 6) ^ rotr(e, 11) ^ rotr(e, 25)) + (g ^ (e & (f ^ g))) + kRoundConstants[t] + w[t % 16];
    const uint32_t t2 = (rotr(a, 2) ^ rotr(a, 13) ^ rotr(a, 22)) + (b ^ ((a ^ b) & (b ^ c)));
    h = g, g = f, f = e, e = d + t1, d = c, c = b, b = a, a = t1 + t2;
  }
  const std::array<uint32_t, 8> result = {a, b, c, d, e, f, g, h};
  for (size_t i = 0; i < result.size(); ++i) state[i] += result[i];
}

void CompressSha1(std::array<uint32_t, 8>& state, const char* block) {
  std::array<uint32_t, 16> w = BigEndianWords(block);
  uint32_t a = state[0], b = state[1], c = state[2], d = state[3], e = state[4];
  for (size_t t = 0; t < 80; ++t) {
    if (t >= 16) w[t % 16] = std::rotl(w[(t - 3) % 16] ^ w[(t - 8) % 16] ^ w[(t - 14) % 16] ^ w[t % 16], 1);
    const uint32_t mixed = t < 20   ? (d ^ (b & (c ^ d))) + 0x5a827999
                           : t < 40 ? (b ^ c ^ d) + 0x6ed9eba1
                           : t < 60 ? ((b & c) | (d & (b | c))) + 0x8f1bbcdc
                                    : (b ^ c ^ d) + 0xca62c1d6;
    const uint32_t next = std::rotl(a, 5) + mixed + e + w[t % 16];
    e = d, d = c, c = std::rotl(b, 30), b = a, a = next;
  }
  const std::array<uint32_t, 5> result = {a, b, c, d, e};
  for (size_t i = 0; i < result.size(); ++i) state[i] += result[i];
}

}  // namespace

Hash Hash::Sha256() {
  return {{0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19},
          8,
          CompressSha256};
}

Hash Hash::GitBlob(uint64_t size) {
  Hash hash({0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476, 0xc3d2e1f0}, 5, CompressSha1);
  hash.Add("blob " + std::to_string(size) + '\0');
  return hash;
}

void Hash::Add(std::string_view bytes) {
  size_ += bytes.size();
  if (!partial_block_.empty()) {
    const size_t taken = std::min(kBlockBytes - partial_block_.size(), bytes.size());
    partial_block_ += bytes.substr(0, taken);
    bytes.remove_prefix(taken);
    if (partial_block_.size() < kBlockBytes) return;
    compress_(state_, partial_block_.data());
  }
  for (; bytes.size() >= kBlockBytes; bytes.remove_prefix(kBlockBytes)) compress_(state_, bytes.data());
  partial_block_ = bytes;
}

std::string Hash::Digest() const {
  std::string padding = "\x80";
  while ((size_ + padding.size() + 8) % kBlockBytes != 0) padding += '\0';
  for (int shift = 56; shift >= 0; shift -= 8) padding += static_cast<char>((size_ * 8) >> shift);
  Hash finished = *this;
  finished.Add(padding);
  std::string digits;
  for (int i = 0; i < words_; ++i) {
    for (int shift = 28; shift >= 0; shift -= 4) digits += "0123456789abcdef"[(finished.state_[i] >> shift) & 15];
  }
  return digits;
}

}  // namespace lodger::app::hub
