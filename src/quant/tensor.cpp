#include "quant/tensor.h"

#include "quant/codec.h"

namespace lodger {
namespace {

// Where the file keeps what runs as output `index`.
int64_t StoredIndex(const Tensor& tensor, int64_t index) {
  const int64_t size = tensor.interleaved_head_size;
  if (size == 0) return index;
  const int64_t feature = index % size;
  return index - feature + (feature < size / 2 ? 2 * feature : 2 * (feature - size / 2) + 1);
}

// A vector's outputs are its columns.
bool HasInterleavedColumns(const Tensor& tensor) { return tensor.rows == 1 && tensor.interleaved_head_size != 0; }

const std::byte* StoredRow(const Tensor& tensor, int64_t row) {
  return tensor.stored.data() + StoredIndex(tensor, row) * RowBytes(tensor.stored_type, tensor.columns);
}

}  // namespace

std::vector<float> ReadFloats(const Tensor& tensor) {
  std::vector<float> weights(tensor.rows * tensor.columns);
  RowReader reader(tensor.columns);
  for (int64_t row = 0; row < tensor.rows; ++row) reader.ReadFloats(tensor, row, weights.data() + row * tensor.columns);
  return weights;
}

RowReader::RowReader(int64_t max_columns) : floats_(max_columns), encoded_(max_columns * sizeof(float)) {}

const std::byte* RowReader::Read(const Tensor& tensor, int64_t row) {
  if (tensor.type == tensor.stored_type && !HasInterleavedColumns(tensor)) return StoredRow(tensor, row);
  const std::span floats(floats_.data(), tensor.columns);
  if (HasInterleavedColumns(tensor)) {
    const WeightFormat& format = FormatOf(tensor.stored_type);
    std::array<float, 256> block{};
    for (int64_t i = 0; i < tensor.columns; ++i) {
      const int64_t from = StoredIndex(tensor, i);
      DecodeRow(tensor.stored_type, tensor.stored.data() + RowBytes(tensor.stored_type, from),
                std::span(block).first(format.block_weights));
      floats[i] = block[from % format.block_weights];
    }
  } else {
    DecodeRow(tensor.stored_type, StoredRow(tensor, row), floats);
  }
  EncodeRow(tensor.type, floats, encoded_.data());
  return encoded_.data();
}

void RowReader::ReadFloats(const Tensor& tensor, int64_t row, float* weights) {
  DecodeRow(tensor.type, Read(tensor, row), std::span(weights, tensor.columns));
}

}  // namespace lodger
