#include "backend/cpu/cpu.h"

#include "backend/cpu/attention.h"
#include "backend/cpu/linear.h"
#include "backend/cpu/packed_weights.h"
#include "backend/host_executable.h"

namespace lodger::cpu {
namespace {

// Empty for null.
std::vector<float> PaddedFloats(const Tensor* tensor) {
  if (tensor == nullptr) return {};
  std::vector<float> floats = ReadFloats(*tensor);
  floats.resize(RoundUp(floats.size(), kRowAlignment));
  EvictAround(*tensor, tensor->stored);
  return floats;
}

// Subnormal floats are slow, so they are flushed. Processors exempt halves from that, but QEMU 7.2 does not, and the
// scales of many weights are subnormal halves.
Subnormals SafeSubnormals(const KernelSet& kernels) {
  const FloatMode mode(Subnormals::kFlush);
  return kernels.decode_half(1) != 0 ? Subnormals::kFlush : Subnormals::kKeep;
}

class CpuExecutable final : public HostExecutable {
 public:
  CpuExecutable(const Plan& compiled, const CpuOptions& options, Progress& progress)
      : HostExecutable(compiled, PagedAttention::PageBytes(compiled)),
        kernels_(*options.instruction_set.kernels),
        subnormals_(SafeSubnormals(kernels_)),
        weights_(MatricesOf(compiled), options.cache, options.threads, progress),
        pool_(options.threads, subnormals_),
        linear_(kernels_, pool_, compiled.options.max_tokens, options.streaming),
        attention_(compiled, kernels_, pool_, pages(), options.streaming),
        prepared_(compiled.steps.size()) {
    for (size_t i = 0; i < compiled.steps.size(); ++i) {
      if (const auto* norm = std::get_if<NormStep>(&compiled.steps[i].work)) {
        prepared_[i] = norms_.size();
        norms_.push_back(PaddedFloats(norm->norm.weight));
      } else if (const auto* linear = std::get_if<LinearStep>(&compiled.steps[i].work)) {
        prepared_[i] = linear_ops_.size();
        linear_.Admit(linear_ops_.emplace_back(Resolve(*linear)));
      }
    }
    linear_.Allocate();
  }

  bool Execute(std::span<const Run> runs, const ExecuteOptions& options) override {
    const FloatMode mode(subnormals_);
    const CpuPreference preference(pool_.cpus());
    batch().Assign(runs);
    attention_.Begin(batch().rows());
    return WalkSteps(options,
                     [this](size_t i, const auto& step, BatchRows rows) { RunStep(step, rows, prepared_[i]); });
  }

  void Trim() noexcept override {
    HostExecutable::Trim();
    weights_.Evict();
  }

  Json Describe() const override { return weights_.Describe(); }

 private:
  using BatchRows = std::span<const BatchRow>;

  Rows RowsOf(BufferId id) const {
    return id == kNoBuffer ? Rows() : Rows{RowOf(id, 0), static_cast<size_t>(plan().buffers[id].stride)};
  }

  LinearOp Resolve(const LinearStep& step) const {
    const Rows input = RowsOf(step.input);
    LinearOp op = {input.data, input.stride, plan().buffers[step.input].features, PaddedFloats(step.norm.weight),
                   step.norm.epsilon};
    for (const Projection& projection : step.projections) {
      LinearOp::Operand operand = {weights_[projection.weight], PaddedFloats(projection.bias)};
      if (step.gated && !op.targets.empty()) {
        op.targets[0].up = std::move(operand);
      } else {
        const Rows output = RowsOf(projection.output);
        op.targets.push_back({std::move(operand), {}, RowsOf(projection.residual).data, output.data, output.stride});
      }
    }
    return op;
  }

  template <class Work>
  void ForEachRow(BatchRows rows, const Work& work) {
    pool_.Run(static_cast<int>(rows.size()), [&](int row, int) { work(row); });
  }

  void RunStep(const EmbedStep& step, BatchRows rows, size_t /*prepared*/) {
    const PackedMatrix& table = weights_[step.table];
    ForEachRow(rows, [&](int row) { ReadPackedRow(table, rows[row].token, RowOf(step.output, row)); });
  }

  void RunStep(const NormStep& step, BatchRows rows, size_t prepared) {
    ForEachRow(rows, [&](int row) {
      kernels_.rms_norm(RowOf(step.input, row), norms_[prepared].data(), step.norm.epsilon,
                        plan().buffers[step.input].features, RowOf(step.output, row));
    });
  }

  void RunStep(const LinearStep& /*step*/, BatchRows rows, size_t prepared) {
    linear_.Run(linear_ops_[prepared], static_cast<int>(rows.size()), linear_ops_[(prepared + 1) % linear_ops_.size()]);
  }

  void RunStep(const RopeStoreStep& step, BatchRows rows, size_t /*prepared*/) {
    attention_.RotateAndStore(
        step, {RowsOf(step.queries), RowsOf(step.rotated_queries), RowsOf(step.keys), RowsOf(step.values)}, rows);
  }

  void RunStep(const AttentionStep& step, BatchRows rows, size_t /*prepared*/) {
    attention_.Attend(step, RowsOf(step.queries), RowsOf(step.output), rows);
  }

  void RunStep(const ElementwiseStep& step, BatchRows rows, size_t /*prepared*/) {
    ForEachRow(rows, [&](int row) {
      kernels_.elementwise(step.operation, RowOf(step.first, row), RowsOf(step.second)[row],
                           plan().buffers[step.output].features, RowOf(step.output, row));
    });
  }

  const KernelSet& kernels_;
  Subnormals subnormals_;
  PackedWeights weights_;
  ThreadPool pool_;
  LinearRunner linear_;
  PagedAttention attention_;
  std::vector<LinearOp> linear_ops_;
  std::vector<std::vector<float>> norms_;
  std::vector<size_t> prepared_;  // by step: its place in one of the two lists above
};

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(CpuOptions options) : options_(std::move(options)) {}

  Json Describe() const override {
    return Json::Object{
        {"device", "cpu"}, {"threads", options_.threads}, {"instruction_set", options_.instruction_set.name}};
  }

  bool Accepts(const Step& /*step*/) const override { return true; }

  std::unique_ptr<Executable> Compile(const Plan& plan, Progress& progress) const override {
    return std::make_unique<CpuExecutable>(plan, options_, progress);
  }

 private:
  CpuOptions options_;
};

}  // namespace

std::unique_ptr<Backend> MakeCpuBackend(CpuOptions options) { return std::make_unique<CpuBackend>(std::move(options)); }

}  // namespace lodger::cpu
