#include "quant/tensor.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/error.h"
#include "platform/memory.h"
#include "quant/codec.h"

namespace lodger {
namespace {

constexpr std::string_view kLayerPrefix = "blk.";

// Where the file keeps what runs as output `index`.
int64_t StoredIndex(const Tensor& tensor, int64_t index) {
  if (tensor.run_rows != 0) return index / tensor.run_rows * tensor.run_period + index % tensor.run_rows;
  const int64_t size = tensor.interleaved_head_size;
  if (size == 0) return index;
  const int64_t feature = index % size;
  const int64_t half = (size + 1) / 2;  // rounded up, so that even an odd size stays within its head
  return index - feature + (feature < half ? 2 * feature : 2 * (feature - half) + 1);
}

// A vector's outputs are its columns.
bool HasInterleavedColumns(const Tensor& tensor) { return tensor.rows == 1 && tensor.interleaved_head_size != 0; }

const std::byte* StoredRow(const Tensor& tensor, int64_t row) {
  return tensor.stored.data() + StoredIndex(tensor, row) * RowBytes(tensor.stored_type, tensor.columns);
}

void DecodeStored(const Tensor& tensor, int64_t row, std::span<float> weights) {
  if (!HasInterleavedColumns(tensor)) {
    DecodeRow(tensor.stored_type, StoredRow(tensor, row), weights);
    return;
  }
  std::array<float, 256> buffer{};
  const std::span block = std::span(buffer).first(FormatOf(tensor.stored_type).block_weights);
  for (int64_t i = 0; i < tensor.columns; ++i) {
    const size_t from = StoredIndex(tensor, i);
    DecodeRow(tensor.stored_type, tensor.stored.data() + RowBytes(tensor.stored_type, from), block);
    weights[i] = block[from % block.size()];
  }
}

}  // namespace

Tensor VectorOf(std::string name, std::vector<float> values) {
  auto memory = std::make_shared<const std::vector<float>>(std::move(values));
  return {.name = std::move(name),
          .rows = 1,
          .columns = std::ssize(*memory),
          .stored = std::as_bytes(std::span(*memory)),
          .memory = memory};
}

Tensor PartOf(const Tensor& whole, int64_t first, int64_t run_rows, int64_t runs, int64_t period) {
  if (whole.interleaved_head_size != 0 || whole.run_rows != 0) {
    Fail(ErrorCode::kInternal, "The rows of tensor ", whole.name, " are not stored in order, so it cannot be divided.");
  }
  const size_t row_bytes = RowBytes(whole.stored_type, whole.columns);
  Tensor part = whole;
  part.rows = runs * run_rows;
  part.stored = whole.stored.subspan(first * row_bytes, ((runs - 1) * period + run_rows) * row_bytes);
  if (runs > 1) {
    part.run_rows = run_rows;
    part.run_period = period;
  }
  return part;
}

std::string_view RoleOf(std::string_view name) {
  if (name.ends_with(".weight") || name.ends_with(".bias")) name = name.substr(0, name.rfind('.'));
  return name.starts_with(kLayerPrefix) ? name.substr(name.find('.', kLayerPrefix.size()) + 1) : name;
}

int64_t LayerOf(std::string_view name) {
  int layer = -1;
  if (name.starts_with(kLayerPrefix))
    std::from_chars(name.data() + kLayerPrefix.size(), name.data() + name.size(), layer);
  return layer;
}

std::vector<float> ReadFloats(const Tensor& tensor) {
  std::vector<float> weights(tensor.rows * tensor.columns);
  RowReader reader(tensor.columns);
  for (int64_t row = 0; row < tensor.rows; ++row) reader.ReadFloats(tensor, row, weights.data() + row * tensor.columns);
  return weights;
}

// Reading one page may map any other of the same page table. Dropping a whole file costs time in proportion to its
// size, resident or not, so to do that after each part would take quadratic time.
void EvictAround(const Tensor& tensor, std::span<const std::byte> part) {
  if (!tensor.file) return;
  const size_t reach = SystemPageSize() / sizeof(uint64_t) * SystemPageSize();
  const std::span<const std::byte> file = tensor.file->bytes();
  const auto at = static_cast<size_t>(part.data() - file.data());
  tensor.file->Evict(file.first(std::min(file.size(), at + part.size() + reach)).subspan(at - std::min(at, reach)));
}

void EvictRows(const Tensor& tensor, int64_t first, int64_t end) {
  // An interleaved row is stored anywhere in its head.
  first = std::max<int64_t>(first - tensor.interleaved_head_size, 0);
  end = std::min(end + tensor.interleaved_head_size, tensor.rows);
  const size_t row_bytes = tensor.stored.size() / tensor.rows;
  EvictAround(tensor, tensor.stored.subspan(first * row_bytes, (end - first) * row_bytes));
}

RowReader::RowReader(int64_t max_columns) : floats_(max_columns), encoded_(max_columns * sizeof(float)) {}

const std::byte* RowReader::Read(const Tensor& tensor, int64_t row) {
  if (tensor.type == tensor.stored_type && !HasInterleavedColumns(tensor)) return StoredRow(tensor, row);
  const std::span weights(floats_.data(), tensor.columns);
  DecodeStored(tensor, row, weights);
  EncodeRow(tensor.type, weights, encoded_.data());
  return encoded_.data();
}

void RowReader::ReadStoredFloats(const Tensor& tensor, int64_t row, float* weights) {
  DecodeStored(tensor, row, std::span(weights, tensor.columns));
}

void RowReader::ReadFloats(const Tensor& tensor, int64_t row, float* weights) {
  if (tensor.type == tensor.stored_type) {
    DecodeStored(tensor, row, std::span(weights, tensor.columns));
  } else {
    DecodeRow(tensor.type, Read(tensor, row), std::span(weights, tensor.columns));
  }
}

}  // namespace lodger
