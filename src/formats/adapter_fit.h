// Checks an adapter's tensors against a checkpoint, and puts them in its order.
#pragma once

#include <string>
#include <string_view>

#include "formats/adapter_files.h"
#include "formats/architectures.h"
#include "formats/stored_tensor.h"

namespace lodger {

class AdapterFit {
 public:
  static constexpr int64_t kMaxRank = 1024;

  // `naming` is the adapter's, and tells the order of its rows too. The arguments must outlive this.
  AdapterFit(const std::string& path, Naming naming, const Checkpoint& base);

  const Architecture& architecture() const { return architecture_; }

  // The base's tensor for the weight of a module. Null if the model has no use for it, as for a vision tower's.
  const Tensor* Find(std::string_view module) const;
  // Either may be null, which is an error. The scale is left to the caller.
  MatrixChange Fit(std::string_view module, const Tensor& weight, const StoredTensor* down,
                   const StoredTensor* up) const;
  // For a tensor that claims to be the base's own.
  void RequireCopy(const StoredTensor& stored, const Tensor& weight) const;
  void RequireLastLayers(const AdapterFiles& adapter) const;

 private:
  bool IsUnused(const std::string& name) const;
  Tensor MatrixOf(const StoredTensor& stored) const;
  Reordering OrderFor(const Tensor& weight) const;

  const std::string& path_;
  Naming naming_;
  const Checkpoint& base_;
  const Architecture& architecture_;
};

}  // namespace lodger
