#include "backend/cpu/linear.h"

#include <algorithm>
#include <bit>

namespace lodger::cpu {
namespace {

int TaskCount(const LinearOp& op, int task_panels) {
  int count = 0;
  for (const LinearOp::Target& target : op.targets) count += DivideUp(target.first.matrix.panels.count, task_panels);
  return count;
}

// The task size that lets the slowest thread finish first, if each task costs `overhead` panels more than its own.
int BestTaskPanels(const LinearOp& op, int threads, int step, int most, double overhead) {
  const auto cost = [&](int panels) { return DivideUp(TaskCount(op, panels), threads) * (panels + overhead); };
  int best = step;
  for (int panels = step; panels <= most; panels += step) {
    if (cost(panels) <= cost(best)) best = panels;
  }
  return best;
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

  PanelRange PanelsOf(const LinearOp::Operand& operand) const {
    const PanelRange& all = operand.matrix.panels;
    return {all.data + panel * all.panel_bytes, all.panel_bytes, count};
  }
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

  bool few() const { return tokens <= kFewTokens; }
  int blocks() const { return DivideUp(op.columns, kBlockColumns); }
  int PanelsOf(const LinearOp& step) const { return few() ? step.few_panels : step.many_panels; }
  int TileOf(const MatrixKernels& kernels) const {
    return few() ? static_cast<int>(std::bit_ceil(static_cast<unsigned>(tokens))) : kernels.tile_tokens;
  }
  int PaddedFor(const MatrixKernels& kernels) const { return RoundUp(tokens, TileOf(kernels)); }

  size_t OffsetOf(int input) const {
    size_t offset = 0;
    for (int i = 0; i < input; ++i)
      offset += size_t{1} * PaddedFor(*op.inputs[i]) * blocks() * op.inputs[i]->input_block_bytes;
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
      token_bytes += size_t{1} * DivideUp(op.columns, kBlockColumns) * kernels.input_block_bytes;
      max_tile_tokens_ = std::max(max_tile_tokens_, kernels.tile_tokens);
    }
  }
  max_token_bytes_ = std::max(max_token_bytes_, token_bytes);
  max_columns_ = std::max<size_t>(max_columns_, RoundUp(op.columns, kRowAlignment));
  op.few_panels = BestTaskPanels(op, pool_.size(), 1, 6, 1);
  op.many_panels = BestTaskPanels(op, pool_.size(), 2, kMaxTaskPanels, 0.1);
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

void LinearRunner::Run(const LinearOp& op, int tokens, const LinearOp& following) {
  const Job job = {op, following, tokens, ++runs_};
  if (!job.few()) {
    // Whole tiles, so that two threads do not write to one cache line.
    const int group = op.inputs[0]->tile_tokens;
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
  const float* x = op.input + token * op.input_stride;
  if (!op.norm.empty()) {
    kernels_.rms_norm(x, op.norm.data(), op.epsilon, op.columns, normed);
    x = normed;
  }
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    const MatrixKernels& kernels = *op.inputs[i];
    const size_t tile = job.TileOf(kernels);
    const size_t first_block = token / tile * tile * job.blocks() + token % tile;
    kernels.prepare(x, op.columns, inputs + job.OffsetOf(static_cast<int>(i)) + first_block * kernels.input_block_bytes,
                    tile * kernels.input_block_bytes, static_cast<int>(token % tile));
  }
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
    const int tile = job.TileOf(kernels);
    const auto product = job.few() ? kernels.few[std::countr_zero(static_cast<unsigned>(tile))] : kernels.many;
    const int padded_tokens = job.PaddedFor(kernels);
    ProductArgs args = {{},     slice.PanelsOf(operand),  job.blocks(), input, padded_tokens / tile,
                        totals, streaming_.prefetch_bytes};
    for (int left = slice.count; left > 0; args.totals += args.panels.count * padded_tokens * kPanelRows) {
      args.panels = args.next;
      args.panels.count = job.few() ? std::min(left, streaming_.streams) : left;
      left -= args.panels.count;
      args.next.data += args.panels.count * args.panels.panel_bytes;
      if (left == 0) args.next = after;
      product(args);
    }
    return Totals{totals, padded_tokens, slice.BiasOf(operand)};
  };

  const LinearOp::Target& target = *slice.target;
  const bool gated = target.up.matrix.panels.count > 0;
  const PanelRange next_panels = next.PanelsOf(next.target->first);
  const Totals first = multiply(target.first, gated ? slice.PanelsOf(target.up) : next_panels, scratch.totals);
  const Totals up =
      gated ? multiply(target.up, next_panels, scratch.totals + slice.count * first.padded_tokens * kPanelRows)
            : Totals{};
  kernels_.finish({first, up, slice.count, job.tokens, slice.AtFirstRow(target.residual),
                   slice.AtFirstRow(target.output), target.stride});
}

}  // namespace lodger::cpu
