// Byte-level vocabularies spell each byte as a visible character: itself where Latin-1 has one, and otherwise the
// next unused code from U+0100 on, so that a space is U+0120.
#pragma once

#include <array>
#include <cstdint>

namespace lodger::tokenizer {

inline constexpr std::array<char16_t, 256> kLetterOfByte = [] {
  std::array<char16_t, 256> letters{};
  char16_t unused = 0x100;
  for (char16_t byte = 0; byte < 0x100; ++byte) {
    const bool visible = (byte > 0x20 && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
    letters[byte] = visible ? byte : unused++;
  }
  return letters;
}();

// -1 for a code that is no letter of the alphabet.
inline constexpr std::array<int16_t, 0x144> kByteOfLetter = [] {
  std::array<int16_t, 0x144> bytes{};
  bytes.fill(-1);
  for (int16_t byte = 0; byte < 0x100; ++byte) bytes[kLetterOfByte[byte]] = byte;
  return bytes;
}();

}  // namespace lodger::tokenizer
