// Where all that a plan needs lies on a device. Making one reads no weights and touches no device.
#pragma once

#include <map>
#include <vector>

#include "backend/gpu/weights.h"

namespace lodger::gpu {

// One layer's part of the blocks of a kind. It has a buffer to itself, so a kernel needs only one.
struct StatePart {
  StateKind kind = StateKind::kFull;
  size_t block_words = 0;
  StateShape shape = {};  // if it holds pages
};

struct StepLayout {
  std::vector<Piece> pieces;
  std::vector<Piece> down_pieces;  // of experts
  size_t state_part = 0;           // of a convolution or a scan; a paged state's part has that state's number
};

class Layout {
 public:
  // Throws kUnsupported for a plan that passes a limit of the kernels.
  Layout(const Plan& plan, const DeviceInfo& info);

  uint ConstantAt(const Tensor* tensor) const { return tensor != nullptr ? constant_places_.at(tensor) : 0; }
  size_t constant_words() const { return constant_words_; }
  std::vector<float> Constants() const;

  WeightLayout weights;
  std::vector<StepLayout> steps;
  std::vector<StatePart> state_parts;

 private:
  void Keep(std::initializer_list<const Tensor*> tensors);
  void AddRecurrent(size_t block_words);

  void Add(const NormStep& step);
  void Add(const LinearStep& step);
  void Add(const RopeStoreStep& step);
  void Add(const ConvolveStep& step);
  void Add(const ScanStep& step);
  void Add(const ExpertsStep& step);
  void Add(const auto& /*step*/) {}

  std::map<const Tensor*, uint> constant_places_;
  size_t constant_words_ = kRowAlignment;
};

// An adapter's matrices for the weights that a plan has. Points into the adapter.
class AdapterLayout {
 public:
  struct Entry {
    const Tensor* down = nullptr;
    const Tensor* up = nullptr;
    float scale = 1;
    std::vector<Piece> down_pieces;
    std::vector<Piece> up_pieces;
  };

  AdapterLayout(const Plan& plan, const Adapter& adapter, const DeviceInfo& info);
  AdapterLayout(const AdapterLayout&) = delete;
  AdapterLayout& operator=(const AdapterLayout&) = delete;

  WeightLayout weights;
  std::map<const Tensor*, Entry> entries;
};

}  // namespace lodger::gpu
