// Tensors as a file lists them, before a family gives them meaning.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "platform/file.h"
#include "quant/tensor.h"
#include "quant/weight_type.h"

namespace lodger {

struct StoredTensor {
  std::string name;
  std::vector<int64_t> shape;  // outermost first; the product fits
  std::string type_name;
  std::optional<WeightType> type;  // empty if Lodger cannot run it
  std::span<const std::byte> bytes;
  std::shared_ptr<const MappedFile> file;
};

inline std::string_view AsText(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// Throws kBadModel if the product overflows.
int64_t WeightCount(const StoredTensor& tensor);

// With a row for each run of its innermost size. It must have weights, of a type that can run.
Tensor AsMatrix(const StoredTensor& stored, std::string name);

// Points `tensor` at a part of its file, or throws kBadModel if the file ends too soon.
void PlaceTensor(StoredTensor& tensor, uint64_t start, uint64_t size);

// Throws kBadModel if two tensors have one name or share bytes.
void CheckDistinct(std::span<const StoredTensor> tensors);

// Sets "parameters", "weight_bytes" and "tensors".
void DescribeTensors(std::span<const StoredTensor> tensors, Json& description);

}  // namespace lodger
