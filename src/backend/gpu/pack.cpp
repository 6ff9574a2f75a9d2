#include "backend/gpu/pack.h"

#include <algorithm>
#include <cstring>

#include "quant/codec.h"

namespace lodger::gpu {
namespace {

constexpr uint kEachByte = 0x01010101;
constexpr size_t kQuadBytes = 16;

// The codes of a block, four to a word.
using CodeWords = std::array<uint, 8>;

// Takes `bits` bits, from bit `first` on, of the codes in `codes`, and writes 32 times as many.
void WriteNarrowPlane(const CodeWords& codes, uint bits, uint first, uint* plane) {
  const uint mask = ((1U << bits) - 1) * kEachByte;
  for (uint i = 0; i < codes.size(); ++i) plane[i * bits / 8] |= (codes[i] >> first & mask) << (i * bits % 8);
}

void WriteCodes(uint format, const CodeWords& codes, uint blocks, uint block, uint row, uint* panel) {
  const uint item = block * kPanelRows + row;
  const uint low_bits = LowBitsOf(format);
  if (low_bits == 8) {
    for (uint i = 0; i < codes.size(); ++i) {
      panel[4 * (item + (block + i / 4) * kPanelRows) + i % 4] = codes[i] ^ 0x80 * kEachByte;
    }
  } else if (low_bits == 4) {
    for (uint i = 0; i < 4; ++i)
      panel[4 * item + i] = (codes[i] & 15 * kEachByte) | (codes[4 + i] & 15 * kEachByte) << 4;
  } else {
    WriteNarrowPlane(codes, low_bits, 0, panel + low_bits * item);
  }
  if (const uint high_bits = HighBitsOf(format)) {
    WriteNarrowPlane(codes, high_bits, low_bits, panel + HighPlaneAt(format, blocks) + high_bits * item);
  }
}

// Of block `part` among those that `fields` holds.
uint HeadOf(const WeightFormat& format, const BlockFields& fields, uint part) {
  if (format.sub_bits == 0) return fields.scale | (format.has_minimum ? uint{fields.minimum} << 16 : 0);
  const uint groups = 32 / format.group;
  const uint bits = format.has_minimum ? 8 / groups : 8;
  uint head = 0;
  for (uint i = 0; i < groups; ++i) {
    head |= (static_cast<uint>(fields.sub_scale[part * groups + i] - format.sub_bias) & 255) << (bits * i);
    if (format.has_minimum) head |= uint{fields.sub_minimum[part * groups + i]} << (8 + bits * i);
  }
  return head;
}

void PackQuantisedRow(WeightType type, const std::byte* stored, uint blocks, uint row, uint* panel) {
  const WeightFormat& described = FormatOf(type);
  const uint format = FormatWordOf(type);
  const uint parts = described.block_weights / 32;
  BlockFields fields{};
  for (uint block = 0; block < blocks; ++block) {
    const uint part = block % parts;
    if (part == 0) SplitBlock(type, stored + size_t{block} / parts * described.block_bytes, fields);
    CodeWords codes{};
    std::memcpy(codes.data(), &fields.code[32 * part], sizeof(codes));
    WriteCodes(format, codes, blocks, block, row, panel);
    const uint head_byte = (block * kPanelRows + row) * HeadBytesOf(format);
    panel[HeadsAt(format, blocks) + head_byte / 4] |= HeadOf(described, fields, part) << (head_byte % 4 * 8);
    if (part == 0 && Has(format, kHasSuper)) {
      panel[SupersAt(format, blocks) + block / 8 * kPanelRows + row] = fields.scale | uint{fields.minimum} << 16;
    }
  }
}

void PackFloatRow(std::span<const std::byte> stored, uint row, uint* panel) {
  uint* to = panel + 4 * row;
  for (; stored.size() >= kQuadBytes; stored = stored.subspan(kQuadBytes), to += 4 * kPanelRows) {
    std::memcpy(to, stored.data(), kQuadBytes);
  }
  if (!stored.empty()) std::memcpy(to, stored.data(), stored.size());
}

}  // namespace

void PackPanel(const Tensor& tensor, int64_t first_row, RowReader& reader, std::span<uint> panel) {
  std::ranges::fill(panel, 0);
  for (uint row = 0; row < kPanelRows && first_row + row < tensor.rows; ++row) {
    const std::byte* stored = reader.Read(tensor, first_row + row);
    if (FormatOf(tensor.type).is_float()) {
      PackFloatRow({stored, RowBytes(tensor.type, tensor.columns)}, row, panel.data());
    } else {
      PackQuantisedRow(tensor.type, stored, tensor.columns / 32, row, panel.data());
    }
  }
}

}  // namespace lodger::gpu
