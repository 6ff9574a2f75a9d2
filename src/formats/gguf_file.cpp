#include "formats/gguf_file.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/checked.h"
#include "formats/diagnosis.h"

namespace lodger {
namespace {

constexpr uint64_t kMaxKeys = 1 << 16;
constexpr uint64_t kMaxTensors = 1 << 18;
constexpr uint32_t kMaxDimensions = 8;
constexpr int64_t kMaxAlignment = 1 << 30;
constexpr uint64_t kMaxOffset = uint64_t{1} << 56;

struct BlockShape {
  uint32_t id = 0;
  std::string_view name;
  int block_weights = 0;  // 0 if unknown
  int block_bytes = 0;
};

// The types that Lodger can list but not run.
constexpr std::array<BlockShape, 27> kOtherTypes = {{
    {4, "Q4_2 (retired)"},
    {5, "Q4_3 (retired)"},
    {9, "Q8_1"},
    {15, "Q8_K", 256, 292},
    {16, "IQ2_XXS", 256, 66},
    {17, "IQ2_XS", 256, 74},
    {18, "IQ3_XXS", 256, 98},
    {19, "IQ1_S", 256, 50},
    {21, "IQ3_S", 256, 110},
    {22, "IQ2_S", 256, 82},
    {24, "I8", 1, 1},
    {25, "I16", 1, 2},
    {26, "I32", 1, 4},
    {27, "I64", 1, 8},
    {28, "F64", 1, 8},
    {29, "IQ1_M", 256, 56},
    {31, "Q4_0_4_4 (retired)", 32, 18},
    {32, "Q4_0_4_8 (retired)", 32, 18},
    {33, "Q4_0_8_8 (retired)", 32, 18},
    {34, "TQ1_0", 256, 54},
    {35, "TQ2_0", 256, 66},
    {36, "IQ4_NL_4_4 (retired)", 32, 18},
    {37, "IQ4_NL_4_8 (retired)", 32, 18},
    {38, "IQ4_NL_8_8 (retired)", 32, 18},
    {40, "NVFP4", 64, 36},
    {41, "Q1_0", 128, 18},
    {42, "Q2_0"},
}};

BlockShape BlockShapeOf(uint32_t id) {
  if (const std::optional<WeightType> type = WeightTypeOfGgufId(id)) {
    const WeightFormat& format = FormatOf(*type);
    return {id, format.name, format.block_weights, format.block_bytes};
  }
  for (const BlockShape& other : kOtherTypes) {
    if (other.id == id) return other;
  }
  return {.id = id};
}

void CheckVersion(const std::string& path, uint32_t version) {
  if (version == 2 || version == 3) return;
  if (version != 0 && (version & 0xffffU) == 0) {
    Fail(ErrorCode::kUnsupported, path, " is a big-endian GGUF file. Download the usual little-endian one.");
  }
  Fail(ErrorCode::kUnsupported, path, " is GGUF version ", version, ", and Lodger reads versions 2 and 3. ",
       version < 2 ? "Download a newer copy of the model." : "Look for a newer Lodger.");
}

uint64_t ReadCount(GgufCursor& cursor, const std::string& path, std::string_view what, uint64_t limit) {
  const auto count = cursor.Number<uint64_t>();
  if (count > limit) {
    FailDamaged(path, Concat("it claims ", Grouped(count), " ", what, ", and the limit is ", Grouped(limit)));
  }
  return count;
}

uint64_t AlignmentOf(const GgufMetadata& metadata) {
  const int64_t alignment = metadata.Integer("general.alignment").value_or(kGgufDefaultAlignment);
  if (alignment < 1 || alignment > kMaxAlignment) {
    FailDamaged(metadata.path(),
                Concat("general.alignment is ", alignment, ", but must be from 1 to ", Grouped(kMaxAlignment)));
  }
  return alignment;
}

// Where a tensor lies, counted from the start of the data.
struct Extent {
  uint64_t offset = 0;
  std::optional<uint64_t> size;  // empty if the type is unknown
};

// Fills in all of `tensor` but its file and bytes.
Extent ReadTensorEntry(GgufCursor& cursor, StoredTensor& tensor) {
  tensor.name = cursor.String();
  const auto damaged = [&](std::string_view how) { FailDamaged(tensor, how); };
  if (tensor.name.empty()) damaged("has no name");
  const auto dimensions = cursor.Number<uint32_t>();
  if (dimensions > kMaxDimensions)
    damaged(Concat("claims ", dimensions, " dimensions, and the limit is ", kMaxDimensions));
  tensor.shape.resize(dimensions);
  for (size_t i = dimensions; i-- > 0;) tensor.shape[i] = cursor.Number<int64_t>();
  const BlockShape block = BlockShapeOf(cursor.Number<uint32_t>());
  tensor.type = WeightTypeOfGgufId(block.id);
  tensor.type_name = block.name.empty() ? Concat("GGUF type ", block.id) : std::string(block.name);

  Extent extent{.offset = cursor.Number<uint64_t>()};
  if (extent.offset > kMaxOffset) damaged("has an impossible offset");
  const uint64_t weights = WeightCount(tensor);
  if (weights == 0) damaged("has a dimension of zero");
  if (weights > kMaxOffset) damaged("is impossibly large");
  if (block.block_weights == 0) return extent;
  const int64_t columns = tensor.shape.empty() ? 1 : tensor.shape.back();
  if (columns % block.block_weights != 0) {
    damaged(Concat("has rows of ", columns, " weights, but ", block.name, " has blocks of ", block.block_weights));
  }
  extent.size = weights / block.block_weights * block.block_bytes;
  return extent;
}

// A tensor of unknown type is taken to reach as far as the next one.
void PlaceTensors(std::span<StoredTensor> tensors, std::span<const Extent> extents, uint64_t data_start) {
  std::set<uint64_t> starts;
  for (const Extent& extent : extents) starts.insert(data_start + extent.offset);
  for (size_t i = 0; i < tensors.size(); ++i) {
    const uint64_t start = data_start + extents[i].offset;
    const auto next = starts.upper_bound(start);
    const uint64_t limit =
        next != starts.end() ? *next : std::max<uint64_t>(tensors[i].file->bytes().size(), start + 1);
    PlaceTensor(tensors[i], start, extents[i].size.value_or(limit - start));
  }
}

// Some writers pad the last tensor and some do not, but none stops halfway.
void CheckFinalPadding(const MappedFile& file, std::span<const StoredTensor> tensors, uint64_t alignment) {
  uint64_t end = 0;
  for (const StoredTensor& tensor : tensors) {
    end = std::max<uint64_t>(end, tensor.bytes.data() - file.bytes().data() + tensor.bytes.size());
  }
  const uint64_t padded = RoundUp(end, alignment);
  if (file.bytes().size() > end && file.bytes().size() < padded)
    FailCutShort(file, "the last tensor's padding", padded);
}

}  // namespace

GgufFile ReadGgufFile(const std::shared_ptr<const MappedFile>& file) {
  const std::string& path = file->path();
  if (!AsText(file->bytes()).starts_with("GGUF")) FailNotGguf(*file);
  GgufCursor cursor(*file);
  cursor.Take(4);
  CheckVersion(path, cursor.Number<uint32_t>());
  const uint64_t tensor_count = ReadCount(cursor, path, "tensors", kMaxTensors);
  const uint64_t key_count = ReadCount(cursor, path, "metadata keys", kMaxKeys);

  GgufFile result{.metadata = GgufMetadata(file, cursor, key_count)};
  std::vector<Extent> extents;
  for (uint64_t i = 0; i < tensor_count; ++i) {
    StoredTensor& tensor = result.tensors.emplace_back();
    tensor.file = file;
    extents.push_back(ReadTensorEntry(cursor, tensor));
  }
  const uint64_t alignment = AlignmentOf(result.metadata);
  PlaceTensors(result.tensors, extents, RoundUp<uint64_t>(cursor.offset(), alignment));
  CheckFinalPadding(*file, result.tensors, alignment);
  return result;
}

}  // namespace lodger
