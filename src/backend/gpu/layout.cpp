#include "backend/gpu/layout.h"

#include <algorithm>

namespace lodger::gpu {
namespace {

void RequireAtMost(uint64_t value, uint64_t most, std::string_view what) {
  if (value <= most) return;
  Fail(ErrorCode::kUnsupported, "On a GPU, ", what, " can be at most ", Grouped(most), ", and this model needs ",
       Grouped(value), ".");
}

}  // namespace

Layout::Layout(const Plan& plan, const DeviceInfo& info) : weights(info) {
  RequireAtMost(plan.options.max_tokens, UINT16_MAX, "the tokens of a batch");
  for (const RopeSpec& rope : plan.ropes) RequireAtMost(rope.head_size, kMaxHeadSize, "the size of a head");
  for (const StateSpec& state : plan.states) {
    RequireAtMost(state.head_size, kMaxHeadSize, "the size of a head");
    const StateKind kind = KindOf(state);
    const StateShape shape = {FormatWordOf(StorageOf(plan.options.kv)), static_cast<uint>(state.heads),
                              static_cast<uint>(state.head_size), kRowPages + static_cast<uint>(kind)};
    state_parts.push_back({kind, size_t{2} * shape.heads * PageHeadWords(shape.format, shape.head_size), shape});
  }
  for (const Step& step : plan.steps) {
    steps.emplace_back();
    std::visit([this](const auto& work) { this->Add(work); }, step.work);
  }
  RequireAtMost(constant_words_ * kWordBytes, BufferLimitOf(info), "the bytes of norms and biases");
}

void Layout::Keep(std::initializer_list<const Tensor*> tensors) {
  for (const Tensor* tensor : tensors) {
    if (tensor == nullptr || !constant_places_.try_emplace(tensor, constant_words_).second) continue;
    constant_words_ += RoundUp<size_t>(tensor->rows * tensor->columns, kRowAlignment);
  }
}

std::vector<float> Layout::Constants() const {
  std::vector<float> constants(constant_words_);
  for (const auto& [tensor, place] : constant_places_) std::ranges::copy(ReadFloats(*tensor), &constants[place]);
  return constants;
}

void Layout::AddRecurrent(size_t block_words) {
  steps.back().state_part = state_parts.size();
  state_parts.push_back({StateKind::kRecurrent, block_words});
}

void Layout::Add(const NormStep& step) { Keep({step.norm.weight, step.norm.bias}); }

void Layout::Add(const LinearStep& step) {
  Keep({step.norm.weight, step.norm.bias});
  Piece piece;
  for (uint slot = 0; slot < step.projections.size(); ++slot) {
    const Projection& projection = step.projections[slot];
    Keep({projection.bias});
    // Only the first matrix of a launch has an activation and a residual.
    const bool leads = projection.activation.kind != Activation::kNone || projection.residual != kNoBuffer;
    if (slot > 0 && (leads || piece.stacks.size() == 3)) weights.Place(std::exchange(piece, {}), steps.back().pieces);
    piece.stacks.push_back(Stack::Whole({&projection.weight, 1}, slot));
  }
  weights.Place(std::move(piece), steps.back().pieces);
}

void Layout::Add(const RopeStoreStep& step) {
  for (const Norm& norm : {step.query_norm, step.key_norm, step.value_norm}) Keep({norm.weight, norm.bias});
}

void Layout::Add(const ConvolveStep& step) {
  Keep({step.weight, step.bias});
  AddRecurrent(RoundUp<size_t>(std::max<int64_t>(step.weight->columns - 1, 1) * step.weight->rows, 4));
}

void Layout::Add(const ScanStep& step) {
  const ScanSpec& spec = step.spec;
  RequireAtMost(spec.key_size, kMaxStagedWords / kScanColumns, "the size of a recurrent head's keys");
  Keep({step.weight, step.bias});
  AddRecurrent(size_t{StripWords(spec.key_size)} * Parts(spec.value_size, kScanColumns) * spec.value_heads);
}

void Layout::Add(const ExpertsStep& step) {
  RequireAtMost(step.spec.used, kThreads, "the experts that a token uses");
  RequireAtMost(step.weights.gate.size(), UINT16_MAX, "the experts of a layer");
  Keep({step.weights.scales});
  weights.Place({{Stack::Whole(step.weights.gate, 0), Stack::Whole(step.weights.up, 1)}}, steps.back().pieces);
  weights.Place({{Stack::Whole(step.weights.down, 0)}}, steps.back().down_pieces);
}

AdapterLayout::AdapterLayout(const Plan& plan, const Adapter& adapter, const DeviceInfo& info) : weights(info) {
  for (const Tensor* weight : MatricesOf(plan)) {
    const auto found = adapter.find(weight);
    if (found == adapter.end()) continue;
    const LowRank& change = found->second;
    Entry& entry = entries[weight] = {&change.down, &change.up, change.scale};
    weights.Place({{Stack::Whole({&entry.down, 1}, 0)}}, entry.down_pieces);
    weights.Place({{Stack::Whole({&entry.up, 1}, 0)}}, entry.up_pieces);
  }
}

}  // namespace lodger::gpu
