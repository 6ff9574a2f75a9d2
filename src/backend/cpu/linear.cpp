#include "backend/cpu/linear.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "backend/cpu/product.h"

namespace lodger::cpu {
namespace {

int TaskCount(const LinearOp& op, int task_panels) {
  int count = 0;
  for (const LinearOp::Target& target : op.targets) count += DivideUp(target.first.matrix.panels.count, task_panels);
  return count;
}

// The rows that a task computes.
struct Slice {
  Slice(const LinearOp& op, int task, int task_panels) : target(op.targets.data()), panel(task * task_panels) {
    while (panel >= target->first.matrix.panels.count) {
      panel -= RoundUp(target->first.matrix.panels.count, task_panels);
      ++target;
    }
    count = std::min(task_panels, target->first.matrix.panels.count - panel);
  }

  PanelRange PanelsOf(const LinearOp::Operand& operand) const { return SliceOf(operand.matrix.panels, panel, count); }
  template <class Float>
  Float* AtFirstRow(Float* rows) const {
    return rows != nullptr ? rows + panel * kPanelRows : nullptr;
  }
  const float* BiasOf(const LinearOp::Operand& operand) const {
    return operand.bias.empty() ? nullptr : AtFirstRow(operand.bias.data());
  }

  const LinearOp::Target* target;
  int panel;
  int count;
};

}  // namespace

struct LinearRunner::Job {
  const LinearOp& op;
  const LinearOp& following;
  int tokens;
  uint64_t run;
  const LowRankRunner* adapters;

  bool few() const { return tokens <= kFewTokens; }
  int PanelsOf(const LinearOp& step) const { return few() ? step.few_panels : step.many_panels; }
  Product ProductOf(const MatrixKernels& kernels) const { return {kernels, op.input.features, tokens}; }

  size_t OffsetOf(size_t input) const {
    size_t offset = 0;
    for (size_t i = 0; i < input; ++i) offset += ProductOf(*op.inputs[i]).input_bytes();
    return offset;
  }
};

void LinearRunner::Admit(LinearOp& op) {
  size_t token_bytes = 0;
  for (LinearOp::Target& target : op.targets) {
    for (LinearOp::Operand* operand : {&target.first, &target.up}) {
      if (operand->matrix.panels.count == 0) continue;
      const MatrixKernels& kernels = kernels_.matrices[static_cast<size_t>(operand->matrix.type)];
      const auto same = [&](const MatrixKernels* other) { return other->prepare == kernels.prepare; };
      operand->input = static_cast<int>(std::find_if(op.inputs.begin(), op.inputs.end(), same) - op.inputs.begin());
      if (static_cast<size_t>(operand->input) < op.inputs.size()) continue;
      op.inputs.push_back(&kernels);
      token_bytes += Product::TokenBytes(kernels, op.input.features);
      max_tile_tokens_ = std::max(max_tile_tokens_, kernels.tile_tokens);
    }
  }
  max_token_bytes_ = std::max(max_token_bytes_, token_bytes);
  max_columns_ = std::max<size_t>(max_columns_, RoundUp(op.input.features, kRowAlignment));
  const auto count_tasks = [&](int panels) { return TaskCount(op, panels); };
  op.few_panels = BestTaskPanels(true, pool_.size(), count_tasks);
  op.many_panels = BestTaskPanels(false, pool_.size(), count_tasks);
}

void LinearRunner::Allocate() {
  const size_t padded_tokens = max_tokens_ + max_tile_tokens_;
  shared_inputs_ = SystemMemory(padded_tokens * max_token_bytes_);
  const size_t normed_bytes = max_columns_ * sizeof(float);
  const size_t input_bytes = RoundUp(kFewTokens * max_token_bytes_, kLineBytes);
  const size_t totals_bytes = 2 * padded_tokens * kMaxTaskPanels * kPanelRows * sizeof(float);
  scratch_.resize(pool_.size());
  for (Scratch& scratch : scratch_) {
    scratch.memory = SystemMemory(normed_bytes + input_bytes + totals_bytes);
    scratch.normed = scratch.memory.data<float>();
    scratch.inputs = scratch.memory.data() + normed_bytes;
    scratch.totals = reinterpret_cast<float*>(scratch.inputs + input_bytes);
  }
}

void LinearRunner::Run(const LinearOp& op, int tokens, const LinearOp& following, const LowRankRunner* adapters) {
  const Job job = {op, following, tokens, ++runs_, adapters};
  if (!job.few()) {
    int group = 1;  // whole tiles of every input
    for (const MatrixKernels* kernels : op.inputs) group = std::lcm(group, kernels->tile_tokens);
    pool_.Run(DivideUp(tokens, group), [&](int task, int thread) {
      for (int token = task * group; token < std::min(tokens, (task + 1) * group); ++token) {
        Prepare(job, token, scratch_[thread].normed, shared_inputs_.data());
      }
    });
  }
  pool_.Run(TaskCount(op, job.PanelsOf(op)), [this, job](int task, int thread) { Multiply(job, task, thread); });
}

void LinearRunner::Prepare(const Job& job, int token, float* normed, std::byte* inputs) const {
  const LinearOp& op = job.op;
  const float* x = op.norm.Apply(kernels_, op.input[token], op.input.features, normed);
  for (size_t i = 0; i < op.inputs.size(); ++i)
    job.ProductOf(*op.inputs[i]).Prepare(x, token, inputs + job.OffsetOf(i));
}

void LinearRunner::Multiply(const Job& job, int task, int thread) {
  Scratch& scratch = scratch_[thread];
  if (job.few() && std::exchange(scratch.prepared_for, job.run) != job.run) {
    for (int token = 0; token < job.tokens; ++token) Prepare(job, token, scratch.normed, scratch.inputs);
  }

  const int task_panels = job.PanelsOf(job.op);
  const Slice slice(job.op, task, task_panels);
  const Slice next = [&] {
    if (task + 1 < pool_.FirstTask(thread + 1, TaskCount(job.op, task_panels)))
      return Slice(job.op, task + 1, task_panels);
    const int count = TaskCount(job.following, job.PanelsOf(job.following));
    return Slice(job.following, std::min(pool_.FirstTask(thread, count), count - 1), job.PanelsOf(job.following));
  }();

  const auto multiply = [&](const LinearOp::Operand& operand, const PanelRange& after, float* totals) {
    const MatrixKernels& kernels = kernels_.matrices[static_cast<size_t>(operand.matrix.type)];
    const std::byte* input = (job.few() ? scratch.inputs : shared_inputs_.data()) + job.OffsetOf(operand.input);
    Totals result = job.ProductOf(kernels).Multiply(slice.PanelsOf(operand), after, input, streaming_, totals);
    result.bias = slice.BiasOf(operand);
    if (job.adapters != nullptr) {
      const size_t projection = slice.target - job.op.targets.data() + (&operand == &slice.target->up ? 1 : 0);
      job.adapters->AddTo(projection, slice.panel, slice.count, totals, result.padded_tokens, thread);
    }
    return result;
  };

  const LinearOp::Target& target = *slice.target;
  const bool gated = target.up.matrix.panels.count > 0;
  const PanelRange next_panels = next.PanelsOf(next.target->first);
  const Totals first = multiply(target.first, gated ? slice.PanelsOf(target.up) : next_panels, scratch.totals);
  const Totals up =
      gated ? multiply(target.up, next_panels, scratch.totals + slice.count * first.padded_tokens * kPanelRows)
            : Totals{};
  kernels_.finish({first, target.activation, up, slice.count, job.tokens, slice.AtFirstRow(target.residual),
                   slice.AtFirstRow(target.output.data), target.output.stride});
}

}  // namespace lodger::cpu
