#include "backend/cpu/cpu.h"

#include "backend/cpu/attention.h"
#include "backend/cpu/experts.h"
#include "backend/cpu/linear.h"
#include "backend/cpu/packed_weights.h"
#include "backend/cpu/recurrent.h"
#include "backend/host_executable.h"

namespace lodger::cpu {
namespace {

// Subnormal floats are slow, so they are flushed. Processors exempt halves from that, but QEMU 7.2 does not, and the
// scales of many weights are subnormal halves.
Subnormals SafeSubnormals(const KernelSet& kernels) {
  const FloatMode mode(Subnormals::kFlush);
  return kernels.decode_half(1) != 0 ? Subnormals::kFlush : Subnormals::kKeep;
}

class CpuExecutable final : public HostExecutable {
 public:
  CpuExecutable(const Plan& compiled, const CpuOptions& options, Progress& progress)
      : HostExecutable(compiled, PagedAttention::PageBytes(compiled, StateKind::kFull),
                       PagedAttention::PageBytes(compiled, StateKind::kWindow)),
        kernels_(*options.instruction_set.kernels),
        subnormals_(SafeSubnormals(kernels_)),
        weights_(MatricesOf(compiled), options.cache, options.threads, progress),
        pool_(options.threads, subnormals_),
        linear_(kernels_, pool_, compiled.options.max_tokens, options.streaming),
        adapters_(kernels_, pool_, compiled, options.streaming),
        experts_(kernels_, pool_, compiled.options.max_tokens, options.streaming),
        attention_(compiled, kernels_, pool_, blocks(), options.streaming) {
    for (const Step& step : compiled.steps) {
      ops_.push_back(std::visit([this](const auto& work) { return Op(this->Resolve(work)); }, step.work));
    }
    linear_.Allocate();
  }

  bool Execute(std::span<const Run> runs, const ExecuteOptions& options) override {
    const FloatMode mode(subnormals_);
    const CpuPreference preference(pool_.cpus());
    Begin(runs);
    adapters_.Begin(batch().rows());
    attention_.Begin(batch().rows());
    return WalkSteps(
        options, [this](size_t index, BatchRows rows) { std::visit([&](auto& op) { RunOp(op, rows); }, ops_[index]); });
  }

  void LoadAdapter(int32_t number, const Adapter& adapter) override { adapters_.Load(number, adapter); }
  void UnloadAdapter(int32_t number) noexcept override { adapters_.Unload(number); }

  void Trim() noexcept override {
    HostExecutable::Trim();
    experts_.Trim();
    weights_.Evict();
  }

  std::string StateLayout() const override { return "cpu 1"; }
  void ErasePositions(StateKind kind, int32_t first, std::span<std::byte> bytes) const override {
    PagedAttention::ErasePositions(plan(), kind, first, bytes);
  }
  Json Describe() const override { return weights_.Describe(); }

 private:
  using BatchRows = std::span<const BatchRow>;

  struct EmbedOp {
    EmbedStep step;
    std::optional<RowReader> reader;  // of a table that stays on disk
  };
  struct NormStepOp {
    NormStep step;
    NormOp norm;
  };
  struct LinearIndex {
    size_t index;  // in linear_ops_
  };
  // A step with its weights and buffers found.
  using Op =
      std::variant<EmbedOp, NormStepOp, LinearIndex, StoreOp, AttendOp, ConvolveOp, ScanOp, ExpertsOp, ElementwiseStep>;

  Rows RowsOf(BufferId id) const {
    if (id == kNoBuffer) return {};
    return {RowOf(id, 0), static_cast<size_t>(plan().buffers[id].stride), plan().buffers[id].features};
  }

  static EmbedOp Resolve(const EmbedStep& step) {
    return {step, step.spec.on_disk ? std::optional(RowReader(step.table->columns)) : std::nullopt};
  }
  static NormStepOp Resolve(const NormStep& step) { return {step, NormOp(step.norm)}; }
  static ElementwiseStep Resolve(const ElementwiseStep& step) { return step; }
  AttendOp Resolve(const AttentionStep& step) const { return {step, RowsOf(step.queries), RowsOf(step.output)}; }
  ConvolveOp Resolve(const ConvolveStep& step) const { return {step, RowsOf(step.input), RowsOf(step.output)}; }
  ScanOp Resolve(const ScanStep& step) const {
    return {step, RowsOf(step.mixed), RowsOf(step.decays), RowsOf(step.strengths), RowsOf(step.output)};
  }
  StoreOp Resolve(const RopeStoreStep& step) const {
    return {step,
            RowsOf(step.queries),
            RowsOf(step.rotated_queries),
            RowsOf(step.keys),
            RowsOf(step.values),
            NormOp(step.query_norm),
            NormOp(step.key_norm),
            NormOp(step.value_norm)};
  }

  LinearIndex Resolve(const LinearStep& step) {
    LinearOp op = {RowsOf(step.input), NormOp(step.norm)};
    for (const Projection& projection : step.projections) {
      LinearOp::Operand operand = {weights_[projection.weight], PaddedFloats(projection.bias)};
      if (step.gated && !op.targets.empty()) {
        op.targets[0].up = std::move(operand);
      } else {
        op.targets.push_back({std::move(operand),
                              {},
                              projection.activation,
                              RowsOf(projection.residual).data,
                              RowsOf(projection.output)});
      }
    }
    linear_.Admit(linear_ops_.emplace_back(std::move(op)));
    return {linear_ops_.size() - 1};
  }

  ExpertsOp Resolve(const ExpertsStep& step) {
    const ExpertWeights& stored = step.weights;
    ExpertsOp op = {step.spec,
                    {},
                    PaddedFloats(stored.scales),
                    RowsOf(step.input),
                    RowsOf(step.scores),
                    RowsOf(step.residual),
                    RowsOf(step.output)};
    for (size_t i = 0; i < stored.gate.size(); ++i) {
      op.experts.push_back({weights_[stored.gate[i]], weights_[stored.up[i]], weights_[stored.down[i]]});
    }
    experts_.Admit(op);
    return op;
  }

  template <class Work>
  void ForEachRow(BatchRows rows, const Work& work) {
    constexpr int kTaskRows = 8;
    const auto count = static_cast<int>(rows.size());
    pool_.Run(DivideUp(count, kTaskRows), [&](int task, int) {
      for (int row = task * kTaskRows; row < std::min(count, (task + 1) * kTaskRows); ++row) work(row);
    });
  }

  void RunOp(EmbedOp& op, BatchRows rows) {
    const EmbedStep& step = op.step;
    RequireSegments(step, rows);
    if (!op.reader) {
      const PackedMatrix& table = weights_[step.table];
      return ForEachRow(
          rows, [&](int row) { ReadPackedRow(table, rows[row].TableRow(step.spec.index), RowOf(step.output, row)); });
    }
    for (size_t row = 0; row < rows.size(); ++row) {
      const int32_t index = rows[row].TableRow(step.spec.index);
      op.reader->ReadFloats(*step.table, index, RowOf(step.output, row));
      EvictRows(*step.table, index, index + 1);
    }
  }

  void RunOp(const NormStepOp& op, BatchRows rows) {
    const NormStep& step = op.step;
    const Rows output = RowsOf(step.output);
    ForEachRow(rows, [&](int row) {
      float* out = output[row];
      op.norm.Apply(kernels_, RowOf(step.input, row), output.features, out);
      if (step.gate != kNoBuffer) kernels_.multiply(out, RowOf(step.gate, row), output.features, out);
      if (step.residual != kNoBuffer) kernels_.add(out, RowOf(step.residual, row), output.features, out);
    });
  }

  void RunOp(const ElementwiseStep& step, BatchRows rows) {
    const Rows output = RowsOf(step.output);
    ForEachRow(rows, [&](int row) {
      const float* x = RowOf(step.first, row);
      if (step.operation == Operation::kSlice) {
        std::copy_n(x + step.first_feature, output.features, output[row]);
      } else if (step.second == kNoBuffer) {
        kernels_.activate(step.activation, step.factor, x, output.features, output[row]);
      } else {
        (step.operation == Operation::kAdd ? kernels_.add : kernels_.multiply)(x, RowOf(step.second, row),
                                                                               output.features, output[row]);
      }
    });
  }

  void RunOp(LinearIndex op, BatchRows rows) {
    const LinearOp& linear = linear_ops_[op.index];
    const auto tokens = static_cast<int>(rows.size());
    const bool adapted = adapters_.Reduce(op.index, linear.input, linear.norm, tokens);
    linear_.Run(linear, tokens, linear_ops_[(op.index + 1) % linear_ops_.size()], adapted ? &adapters_ : nullptr);
  }
  void RunOp(const StoreOp& op, BatchRows rows) { attention_.RotateAndStore(op, rows); }
  void RunOp(const AttendOp& op, BatchRows rows) { attention_.Attend(op, rows); }
  void RunOp(const ConvolveOp& op, BatchRows /*rows*/) { op.Run(kernels_, pool_, blocks(), batch().runs()); }
  void RunOp(const ScanOp& op, BatchRows /*rows*/) { op.Run(kernels_, pool_, blocks(), batch().runs()); }
  void RunOp(const ExpertsOp& op, BatchRows rows) { experts_.Run(op, static_cast<int>(rows.size())); }

  const KernelSet& kernels_;
  Subnormals subnormals_;
  PackedWeights weights_;
  ThreadPool pool_;
  LinearRunner linear_;
  LowRankRunner adapters_;
  ExpertsRunner experts_;
  PagedAttention attention_;
  std::vector<LinearOp> linear_ops_;  // in order, since each prefetches for the next
  std::vector<Op> ops_;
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
