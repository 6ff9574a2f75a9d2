// A model's matrices as panels, one after another in the order of use: mapped from the cache, or packed now.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "backend/cpu/pack.h"
#include "backend/cpu/weight_cache.h"
#include "base/json.h"
#include "base/progress.h"
#include "platform/memory.h"

namespace lodger::cpu {

class PackedWeights {
 public:
  // A cache that cannot be used is no error: the weights are packed into memory, and Describe says why.
  PackedWeights(const std::vector<const Tensor*>& matrices, const std::optional<CacheSettings>& cache, int threads,
                Progress& progress);

  const PackedMatrix& operator[](const Tensor* tensor) const { return matrices_.at(tensor); }

  // Weights that are mapped from the cache leave resident memory until they are next read.
  void Evict() const noexcept {
    if (file_) file_->Evict(file_->bytes());
  }

  // {"weight_cache": "hit" | "written" | "off" | "unusable"}, with its path, or a warning.
  const Json& Describe() const { return description_; }

 private:
  void UseCache(const std::vector<const Tensor*>& matrices, const CacheSettings& cache, int threads,
                Progress& progress);

  std::map<const Tensor*, PackedMatrix> matrices_;
  std::unique_ptr<MappedFile> file_;
  SystemMemory memory_;
  Json description_;
};

}  // namespace lodger::cpu
