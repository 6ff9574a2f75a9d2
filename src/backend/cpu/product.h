// How some tokens meet a matrix: the tiles that they form, their prepared input, and the kernel that multiplies them.
#pragma once

#include <algorithm>
#include <bit>

#include "backend/cpu/kernel_set.h"
#include "backend/cpu/streaming.h"

namespace lodger::cpu {

class Product {
 public:
  Product(const MatrixKernels& kernels, int columns, int tokens)
      : kernels_(kernels),
        columns_(columns),
        blocks_(DivideUp(columns, kBlockColumns)),
        few_(tokens <= kFewTokens),
        tile_(few_ ? static_cast<int>(std::bit_ceil(static_cast<unsigned>(tokens))) : kernels.tile_tokens),
        padded_tokens_(RoundUp(tokens, tile_)) {}

  static size_t TokenBytes(const MatrixKernels& kernels, int columns) {
    return size_t{1} * DivideUp(columns, kBlockColumns) * kernels.input_block_bytes;
  }
  int padded_tokens() const { return padded_tokens_; }
  size_t input_bytes() const { return padded_tokens_ * TokenBytes(kernels_, columns_); }

  void Prepare(const float* x, int token, std::byte* input) const {
    const size_t first_block = size_t{1} * (token / tile_ * tile_) * blocks_ + token % tile_;
    kernels_.prepare(x, columns_, input + first_block * kernels_.input_block_bytes,
                     size_t{1} * tile_ * kernels_.input_block_bytes, token % tile_);
  }

  // `after` is what the thread will read next. `totals` takes kPanelRows floats for each panel and padded token.
  Totals Multiply(const PanelRange& panels, const PanelRange& after, const std::byte* input, Streaming streaming,
                  float* totals) const {
    const auto kernel = few_ ? kernels_.few[std::countr_zero(static_cast<unsigned>(tile_))] : kernels_.many;
    ProductArgs args = {{}, panels, blocks_, input, padded_tokens_ / tile_, totals, streaming.prefetch_bytes};
    for (int left = panels.count; left > 0; args.totals += args.panels.count * padded_tokens_ * kPanelRows) {
      args.panels = args.next;
      args.panels.count = few_ ? std::min(left, streaming.streams) : left;
      left -= args.panels.count;
      args.next.data += args.panels.count * args.panels.panel_bytes;
      if (left == 0) args.next = after;
      kernel(args);
    }
    return {totals, padded_tokens_};
  }

 private:
  const MatrixKernels& kernels_;
  int columns_;
  int blocks_;
  bool few_;
  int tile_;
  int padded_tokens_;
};

// At most `count` panels, from `first` on.
inline PanelRange SliceOf(const PanelRange& all, int first, int count) {
  return {all.data + first * all.panel_bytes, all.panel_bytes, std::min(count, all.count - first)};
}

// The task size that lets the slowest thread finish first, if each task costs some overhead more than its own panels.
template <class CountTasks>
int BestTaskPanels(bool few, int threads, CountTasks count_tasks) {
  const int step = few ? 1 : 2;
  const auto cost = [&](int panels) { return DivideUp(count_tasks(panels), threads) * (panels + (few ? 1 : 0.1)); };
  int best = step;
  for (int panels = step; panels <= (few ? 6 : kMaxTaskPanels); panels += step) {
    if (cost(panels) <= cost(best)) best = panels;
  }
  return best;
}

}  // namespace lodger::cpu
