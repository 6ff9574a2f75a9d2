// A model's weights, under GGUF's names, as they lie in its mapped files.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "platform/file.h"
#include "quant/weight_type.h"

namespace lodger {

// A matrix with a row for each output; a vector is one row.
struct Tensor {
  std::string name;
  int64_t rows = 0;
  int64_t columns = 0;
  WeightType stored_type = WeightType::kF32;
  WeightType type = WeightType::kF32;  // what it runs as; differs from stored_type when quantised on load
  std::span<const std::byte> stored;
  std::shared_ptr<const MappedFile> file;  // keeps `stored` alive; null if something else does

  // Lodger's RoPE pairs feature i of a head with feature i + size / 2, as Transformers does. Llama's GGUF files put
  // those pairs side by side; for such a Q or K weight or bias this is the head size, and the readers below undo it.
  int64_t interleaved_head_size = 0;

  // If not 0, rows are stored in runs of this many, and a run begins every `run_period` rows. See PartOf.
  int64_t run_rows = 0;
  int64_t run_period = 0;

  std::shared_ptr<const std::vector<float>> memory;  // keeps `stored` alive, for values that no file holds
};

// A tensor that owns its values.
Tensor VectorOf(std::string name, std::vector<float> values);

// `runs` runs of `run_rows` rows, which begin at row `first` and then every `period` rows, as a tensor of their own.
Tensor PartOf(const Tensor& whole, int64_t first, int64_t run_rows, int64_t runs = 1, int64_t period = 0);

using TensorSet = std::map<std::string, Tensor, std::less<>>;

// "attn_q" for "blk.3.attn_q.weight", and "cls.output" for "cls.output.bias".
std::string_view RoleOf(std::string_view name);

// N for a name that begins "blk.N.", else -1.
int64_t LayerOf(std::string_view name);

// All of a small tensor, such as a norm or a bias.
std::vector<float> ReadFloats(const Tensor& tensor);

// Takes a part of the tensor's stored bytes out of resident memory, with whatever reading it has brought in.
void EvictAround(const Tensor& tensor, std::span<const std::byte> part);

// The same for the rows from `first` up to `end`, in the order that they run in.
void EvictRows(const Tensor& tensor, int64_t first, int64_t end);

// Reads rows in the type and the order that they run in. One reader serves one thread.
class RowReader {
 public:
  explicit RowReader(int64_t max_columns);

  // RowBytes(tensor.type, tensor.columns) bytes, valid until the next call. Neither call throws or allocates.
  const std::byte* Read(const Tensor& tensor, int64_t row);
  void ReadFloats(const Tensor& tensor, int64_t row, float* weights);
  // Before any quantisation on load.
  static void ReadStoredFloats(const Tensor& tensor, int64_t row, float* weights);

 private:
  std::vector<float> floats_;
  std::vector<std::byte> encoded_;
};

}  // namespace lodger
