#include "backend/cpu/experts.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/exact_math.h"

namespace lodger::cpu {
namespace {

void GrowTo(SystemMemory& memory, size_t bytes) {
  if (memory.bytes().size() < bytes) memory = SystemMemory(bytes);
}

}  // namespace

void ExpertsRunner::Admit(const ExpertsOp& op) {
  const size_t uses = size_t{1} * max_tokens_ * op.spec.used;
  const size_t groups = op.experts.size();
  choices_.resize(std::max(choices_.size(), uses));
  uses_.resize(choices_.size());
  next_use_.reserve(groups);
  groups_.reserve(groups);

  size_t input_bytes = 0;
  int tile = kFewTokens;
  const ExpertsOp::Expert& expert = op.experts.front();
  for (const PackedMatrix& matrix : {expert.gate, expert.up, expert.down}) {
    tile = std::max(tile, KernelsOf(matrix).tile_tokens);
    input_bytes +=
        (uses + groups * tile) * Product::TokenBytes(KernelsOf(matrix), matrix.columns) + groups * kLineBytes;
  }
  GrowTo(inputs_, input_bytes);
  GrowTo(hidden_, uses * Hidden(op).stride * sizeof(float));
  for (SystemMemory& totals : totals_)
    GrowTo(totals, sizeof(float) * 2 * (max_tokens_ + tile) * kMaxTaskPanels * kPanelRows);
}

void ExpertsRunner::Trim() const noexcept {
  inputs_.Discard();
  hidden_.Discard();
}

Rows ExpertsRunner::Hidden(const ExpertsOp& op) const {
  return {hidden_.data<float>(), RoundUp<size_t>(op.spec.intermediate, kRowAlignment), op.spec.intermediate};
}

void ExpertsRunner::Run(const ExpertsOp& op, int tokens) {
  pool_.Run(tokens, [&](int token, int) { Choose(op, token); });
  SortByExpert(op, tokens);
  const auto groups = static_cast<int>(groups_.size());
  const bool few = tokens <= kFewTokens;

  pool_.Run(groups, [&](int index, int) {
    const Group& group = groups_[index];
    for (int i = 0; i < group.uses; ++i) {
      const float* x = op.input[uses_[group.first_use + i].token];
      ProductOf(group.expert->gate, group.uses).Prepare(x, i, group.gate_input);
      if (group.up_input != group.gate_input) ProductOf(group.expert->up, group.uses).Prepare(x, i, group.up_input);
    }
  });
  const auto expanding = [&](int panels) { return groups * DivideUp(op.experts[0].gate.panels.count, panels); };
  const int expand_panels = BestTaskPanels(few, pool_.size(), expanding);
  pool_.Run(expanding(expand_panels), [&](int task, int thread) { Expand(op, task, expand_panels, thread); });

  pool_.Run(groups, [&](int index, int) {
    const Group& group = groups_[index];
    const Product product = ProductOf(group.expert->down, group.uses);
    for (int i = 0; i < group.uses; ++i) product.Prepare(Hidden(op)[group.first_use + i], i, group.down_input);
  });
  const auto contracting = [&](int panels) { return DivideUp(op.experts[0].down.panels.count, panels); };
  const int contract_panels = BestTaskPanels(few, pool_.size(), contracting);
  pool_.Run(contracting(contract_panels),
            [&](int task, int thread) { Contract(op, tokens, task, contract_panels, thread); });
}

void ExpertsRunner::Choose(const ExpertsOp& op, int token) {
  const float* scores = op.scores[token];
  const int used = op.spec.used;
  // Until the end, a choice's share is its score. A NaN is chosen first, so that it reaches the result.
  Choice* chosen = &choices_[size_t{1} * token * used];
  for (int expert = 0; expert < op.scores.features; ++expert) {
    const float score = std::isnan(scores[expert]) ? INFINITY : scores[expert];
    int place = std::min(expert, used);
    for (; place > 0 && chosen[place - 1].share < score; --place) {
      if (place < used) chosen[place] = chosen[place - 1];
    }
    if (place < used) chosen[place] = {expert, score};
  }
  const double highest = chosen[0].share;
  double total = 0;
  for (int i = 0; i < (op.spec.normalised ? used : op.scores.features); ++i) {
    total += exact::Exp((op.spec.normalised ? chosen[i].share : scores[i]) - highest);
  }
  for (Choice& choice : std::span(chosen, used)) {
    choice.share = static_cast<float>(exact::Exp(choice.share - highest) / total);
    if (!op.scales.empty()) choice.share *= op.scales[choice.expert];
  }
}

void ExpertsRunner::SortByExpert(const ExpertsOp& op, int tokens) {
  const int uses = tokens * op.spec.used;
  next_use_.assign(op.experts.size(), 0);
  for (int i = 0; i < uses; ++i) ++next_use_[choices_[i].expert];
  groups_.clear();
  std::byte* free = inputs_.data();
  int first = 0;
  for (size_t index = 0; index < op.experts.size(); ++index) {
    const int count = std::exchange(next_use_[index], first);
    if (count == 0) continue;
    const auto take = [&](const PackedMatrix& matrix) {
      return std::exchange(free, free + RoundUp(ProductOf(matrix, count).input_bytes(), kLineBytes));
    };
    const ExpertsOp::Expert& expert = op.experts[index];
    std::byte* gate_input = take(expert.gate);
    groups_.push_back(
        {&expert, first, count, gate_input, SharesInput(expert) ? gate_input : take(expert.up), take(expert.down)});
    first += count;
  }
  for (int i = 0; i < uses; ++i) uses_[next_use_[choices_[i].expert]++] = {i / op.spec.used, choices_[i].share};
}

// Some of one expert's hidden values.
void ExpertsRunner::Expand(const ExpertsOp& op, int task, int task_panels, int thread) {
  const int slices = DivideUp(op.experts[0].gate.panels.count, task_panels);
  const auto panels_of = [&](int of_task, PackedMatrix ExpertsOp::Expert::* matrix) {
    return SliceOf((groups_[of_task / slices % groups_.size()].expert->*matrix).panels, of_task % slices * task_panels,
                   task_panels);
  };
  const Group& group = groups_[task / slices];
  const PanelRange gate_panels = panels_of(task, &ExpertsOp::Expert::gate);
  const PanelRange up_panels = panels_of(task, &ExpertsOp::Expert::up);
  auto* totals = totals_[thread].data<float>();
  const Totals gate =
      ProductOf(group.expert->gate, group.uses).Multiply(gate_panels, up_panels, group.gate_input, streaming_, totals);
  const Totals up = ProductOf(group.expert->up, group.uses)
                        .Multiply(up_panels, panels_of(task + 1, &ExpertsOp::Expert::gate), group.up_input, streaming_,
                                  totals + gate_panels.count * gate.padded_tokens * kPanelRows);
  const Rows hidden = Hidden(op);
  kernels_.finish({gate, op.spec.activation, up, gate_panels.count, group.uses, nullptr,
                   hidden[group.first_use] + task % slices * task_panels * kPanelRows, hidden.stride});
}

// Some features of every token's result. A token's experts are added in the order of their numbers, whatever its
// neighbours use.
void ExpertsRunner::Contract(const ExpertsOp& op, int tokens, int task, int task_panels, int thread) {
  const int first_panel = task * task_panels;
  const int panels = SliceOf(op.experts[0].down.panels, first_panel, task_panels).count;
  const int feature = first_panel * kPanelRows;
  for (int token = 0; token < tokens; ++token) std::fill_n(op.output[token] + feature, panels * kPanelRows, 0.0F);
  for (const Group& group : groups_) {
    const PanelRange after = &group != &groups_.back()
                                 ? SliceOf((&group)[1].expert->down.panels, first_panel, panels)
                                 : SliceOf(groups_[0].expert->down.panels, first_panel + panels, panels);
    const Totals totals = ProductOf(group.expert->down, group.uses)
                              .Multiply(SliceOf(group.expert->down.panels, first_panel, panels), after,
                                        group.down_input, streaming_, totals_[thread].data<float>());
    kernels_.accumulate(totals, panels, &uses_[group.first_use], group.uses, op.output.data + feature,
                        op.output.stride);
  }
  if (op.residual.data == nullptr) return;
  for (int token = 0; token < tokens; ++token) {
    kernels_.add(op.output[token] + feature, op.residual[token] + feature, panels * kPanelRows,
                 op.output[token] + feature);
  }
}

}  // namespace lodger::cpu
