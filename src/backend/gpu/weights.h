// Where matrices lie on a device, and their upload.
#pragma once

#include <span>
#include <vector>

#include "backend/gpu/tenancy.h"
#include "backend/gpu/terms.h"
#include "base/progress.h"

namespace lodger::gpu {

// Some rows of a matrix, or the same rows of several experts' matrices, one after another. The graph's
// verifier has seen to it that those are of one type.
struct Stack {
  std::span<const Tensor* const> tensors;
  uint slot = 0;  // which of its step's projections it is
  uint first_row = 0;
  uint rows = 0;
  uint place = 0;  // in its slab

  static Stack Whole(std::span<const Tensor* const> tensors, uint slot) {
    return {tensors, slot, 0, static_cast<uint>(tensors[0]->rows)};
  }
  uint format() const { return FormatWordOf(tensors[0]->type); }
  bool is_float() const { return Has(format(), kIsFloat); }
  uint64_t words() const;
};

// What one launch multiplies: up to three stacks in one buffer, all of floats or all quantised.
struct Piece {
  std::vector<Stack> stacks;
  uint first_expert = 0;
  size_t slab = 0;
};

// Fills slabs: few, large buffers.
class WeightLayout {
 public:
  explicit WeightLayout(const DeviceInfo& info) : limit_words_(BufferLimitOf(info) / kWordBytes) {}

  // Adds to `pieces`: the stacks as one if they can be, else by experts, then one by one, then by rows. Any part of an
  // earlier stack comes before the same part of a later one.
  void Place(Piece whole, std::vector<Piece>& pieces);

  uint64_t bytes() const;
  std::vector<Allocation> Upload(Tenancy& tenancy, int threads, Progress& progress) const;

 private:
  struct Slab {
    uint64_t words = 0;
    std::vector<Stack> stacks;
  };

  void Add(Piece piece, uint64_t words, std::vector<Piece>& pieces);

  uint64_t limit_words_;
  std::vector<Slab> slabs_;
};

}  // namespace lodger::gpu
