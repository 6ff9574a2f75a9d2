#include "backend/cpu/recurrent.h"

#include <algorithm>
#include <array>

#include "base/exact_math.h"

namespace lodger::cpu {
namespace {

constexpr int kConvolveFeatures = 512;  // in a task: its weights and inputs stay in the first-level cache

double SoftPlus(double x) { return x > 40 ? x : exact::Log(1 + exact::Exp(x)); }

}  // namespace

ConvolveOp::ConvolveOp(const ConvolveStep& step, Rows input, Rows output)
    : step_(step),
      input_(input),
      output_(output),
      taps_(static_cast<int>(step.weight->columns)),
      weights_(taps_ * input.stride),
      bias_(PaddedFloats(step.bias)) {
  const std::vector<float> stored = PaddedFloats(step.weight);
  for (size_t i = 0; i < size_t{1} * input.features * taps_; ++i)
    weights_[i % taps_ * input.stride + i / taps_] = stored[i];
}

void ConvolveOp::Run(const KernelSet& kernels, ThreadPool& pool, const HostBlocks& blocks,
                     std::span<const RunRows> runs) const {
  const int parts = DivideUp(input_.features, kConvolveFeatures);
  pool.Run(static_cast<int>(runs.size()) * parts, [&](int task, int) {
    const RunRows& rows = runs[task / parts];
    RunPart(kernels, rows, task % parts * kConvolveFeatures, blocks.RecurrentOf(*rows.run) + step_.state_offset);
  });
}

void ConvolveOp::RunPart(const KernelSet& kernels, const RunRows& rows, int feature, float* state) const {
  const Rows earlier = {state + feature, input_.stride};
  const auto input_of = [&](int token) {
    return token < 0 ? earlier[token + taps_ - 1] : input_[rows[token]] + feature;
  };
  std::array<const float*, kMaxTaps> inputs{};
  ConvolveArgs args = {inputs.data(),
                       &weights_[feature],
                       input_.stride,
                       taps_,
                       bias_.empty() ? nullptr : &bias_[feature],
                       step_.activation,
                       std::min(kConvolveFeatures, input_.features - feature)};
  for (int token = 0; token < rows.size(); ++token) {
    for (int tap = 0; tap < taps_; ++tap) inputs[tap] = input_of(token + tap + 1 - taps_);
    args.output = output_[rows[token]] + feature;
    kernels.convolve(args);
  }
  for (int i = 0; i + 1 < taps_; ++i) std::copy_n(input_of(rows.size() + i + 1 - taps_), args.size, earlier[i]);
}

ScanOp::ScanOp(const ScanStep& step, Rows mixed, Rows decays, Rows strengths, Rows output)
    : step_(step),
      mixed_(mixed),
      decays_(decays),
      strengths_(strengths),
      output_(output),
      weights_(PaddedFloats(step.weight)),
      bias_(PaddedFloats(step.bias)) {}

void ScanOp::Run(const KernelSet& kernels, ThreadPool& pool, const HostBlocks& blocks,
                 std::span<const RunRows> runs) const {
  const ScanSpec& spec = step_.spec;
  pool.Run(static_cast<int>(runs.size()) * spec.value_heads, [&](int task, int) {
    const RunRows& rows = runs[task / spec.value_heads];
    const int head = task % spec.value_heads;
    ScanArgs args = {spec.key_size, spec.value_size,
                     blocks.RecurrentOf(*rows.run) + step_.state_offset + head * step_.head_floats()};
    for (int first = 0; first < rows.size(); first += kScanTokens) {
      args.count = std::min(kScanTokens, rows.size() - first);
      for (int i = 0; i < args.count; ++i) args.tokens[i] = TokenAt(rows[first + i], head);
      kernels.scan(args);
    }
  });
}

ScanToken ScanOp::TokenAt(int row, int head) const {
  const ScanSpec& spec = step_.spec;
  const int keys = spec.key_heads * spec.key_size;
  const float* query = mixed_[row] + spec.KeyHeadOf(head) * spec.key_size;
  const double decay = exact::Exp(weights_[head] * SoftPlus(double{decays_[row][head]} + bias_[head]));
  const double strength = 1 / (1 + exact::Exp(std::min(-strengths_[row][head], 700.0F)));
  return {query,
          query + keys,
          mixed_[row] + 2 * keys + head * spec.value_size,
          output_[row] + head * spec.value_size,
          static_cast<float>(decay),
          static_cast<float>(strength)};
}

}  // namespace lodger::cpu
