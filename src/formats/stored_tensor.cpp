#include "formats/stored_tensor.h"

#include <map>
#include <set>

#include "base/checked.h"
#include "formats/diagnosis.h"

namespace lodger {

int64_t WeightCount(const StoredTensor& tensor) {
  int64_t count = 1;
  for (const int64_t size : tensor.shape) {
    if (size < 0 || __builtin_mul_overflow(count, size, &count)) {
      FailDamaged(tensor, "has an impossible shape");
    }
  }
  return count;
}

Tensor AsMatrix(const StoredTensor& stored, std::string name) {
  const int64_t columns = stored.shape.empty() ? 1 : stored.shape.back();
  return {.name = std::move(name),
          .rows = WeightCount(stored) / columns,
          .columns = columns,
          .stored_type = *stored.type,
          .type = *stored.type,
          .stored = stored.bytes,
          .file = stored.file};
}

void PlaceTensor(StoredTensor& tensor, uint64_t start, uint64_t size) {
  const MappedFile& file = *tensor.file;
  uint64_t end = 0;
  if (__builtin_add_overflow(start, size, &end)) {
    FailDamaged(tensor, "is impossibly large");
  }
  if (end > file.bytes().size()) FailCutShort(file, Concat("tensor ", Quoted(tensor.name)), end);
  tensor.bytes = file.bytes().subspan(start, size);
}

void CheckDistinct(std::span<const StoredTensor> tensors) {
  std::set<std::string_view> names;
  std::multimap<const std::byte*, const StoredTensor*> by_address;
  for (const StoredTensor& tensor : tensors) {
    if (!names.insert(tensor.name).second) {
      FailDamaged(tensor, "appears twice in the model");
    }
    if (!tensor.bytes.empty()) by_address.emplace(tensor.bytes.data(), &tensor);
  }
  const StoredTensor* before = nullptr;
  for (const auto& [address, tensor] : by_address) {
    if (before != nullptr && before->file == tensor->file && before->bytes.data() + before->bytes.size() > address) {
      FailDamaged(tensor->file->path(),
                  Concat("tensors ", Quoted(before->name), " and ", Quoted(tensor->name), " overlap"));
    }
    before = tensor;
  }
}

void DescribeTensors(std::span<const StoredTensor> tensors, Json& description) {
  int64_t parameters = 0;
  uint64_t bytes = 0;
  Json::Array list;
  list.reserve(tensors.size());
  for (const StoredTensor& tensor : tensors) {
    parameters = CheckedAdd(parameters, WeightCount(tensor), "The number of parameters");
    bytes += tensor.bytes.size();
    Json& entry = list.emplace_back();
    entry.Set("name", tensor.name);
    entry.Set("type", tensor.type_name);
    entry.Set("shape", Json::Array(tensor.shape.begin(), tensor.shape.end()));
    entry.Set("bytes", tensor.bytes.size());
  }
  description.Set("parameters", parameters);
  description.Set("weight_bytes", bytes);
  description.Set("tensors", std::move(list));
}

}  // namespace lodger
