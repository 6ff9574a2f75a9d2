#include "backend/reference/reference.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "backend/erase.h"
#include "backend/host_executable.h"
#include "backend/reference/formulas.h"
#include "base/exact_math.h"
#include "quant/codec.h"

namespace lodger::reference {
namespace {

// A page is [position][state][keys, then values], each in the cache's storage type.
class ReferenceExecutable final : public HostExecutable {
 public:
  ReferenceExecutable(const Plan& compiled, const MemoryNeeds& needs)
      : HostExecutable(compiled, needs.state_bytes_per_token * kPageTokens, needs.window_bytes_per_token * kPageTokens),
        storage_(StorageOf(compiled.options.kv)) {
    HostBlocks::Sizes position_bytes = {};
    for (const StateSpec& state : compiled.states) {
      size_t& offset = position_bytes[static_cast<size_t>(KindOf(state))];
      state_offsets_.push_back(offset);
      offset += 2 * RowBytes(storage_, size_t{1} * state.heads * state.head_size);
    }
  }

  bool Execute(std::span<const Run> runs, const ExecuteOptions& options) override {
    Begin(runs);
    return WalkSteps(options, [this](size_t index, Rows rows) {
      std::visit([&](const auto& step) { RunStep(step, rows); }, plan().steps[index].work);
    });
  }

  void LoadAdapter(int32_t number, const Adapter& adapter) override { adapters_[number] = &adapter; }
  void UnloadAdapter(int32_t number) noexcept override { adapters_.erase(number); }

  std::string StateLayout() const override { return "reference 1"; }
  void ErasePositions(StateKind /*kind*/, int32_t first, std::span<std::byte> bytes) const override {
    EraseInRows(bytes, bytes.size() / kPageTokens, first);
  }
  Json Describe() const override { return Json::Object(); }

 private:
  using Rows = std::span<const BatchRow>;

  size_t Width(BufferId id) const { return plan().buffers[id].features; }
  std::span<const float> Features(BufferId id, size_t row) const { return {RowOf(id, row), Width(id)}; }

  std::byte* Stored(const BatchRow& row, int32_t position, int32_t state, bool values, int32_t head) const {
    const StateSpec& spec = plan().states[state];
    const StateKind kind = KindOf(spec);
    return blocks().At(kind, row.Page(kind, position / kPageTokens)) +
           position % kPageTokens * (blocks().BytesOf(kind) / kPageTokens) + state_offsets_[state] +
           ((values ? spec.heads : 0) + head) * RowBytes(storage_, spec.head_size);
  }

  void RunStep(const EmbedStep& step, Rows rows) {
    RequireSegments(step, rows);
    RowReader reader(step.table->columns);
    for (size_t r = 0; r < rows.size(); ++r) {
      reader.ReadFloats(*step.table, rows[r].TableRow(step.spec.index), RowOf(step.output, r));
    }
  }

  void RunStep(const NormStep& step, Rows rows) {
    for (size_t r = 0; r < rows.size(); ++r) Normalise(step.norm, Features(step.input, r), RowOf(step.output, r));
  }

  void RunStep(const LinearStep& step, Rows rows) {
    const Projection& projection = step.projections[0];
    const std::vector<float> bias = FloatsOr(projection.bias, projection.weight->rows, 0);
    std::vector<const float*> inputs;
    std::vector<float*> outputs;
    for (size_t r = 0; r < rows.size(); ++r) {
      inputs.push_back(RowOf(step.input, r));
      std::copy(bias.begin(), bias.end(), outputs.emplace_back(RowOf(projection.output, r)));
    }
    AddProducts(*projection.weight, inputs, outputs);
    for (size_t r = 0; r < rows.size(); ++r) AddLowRank(*rows[r].run, projection.weight, inputs[r], outputs[r]);
  }

  void AddLowRank(const Run& run, const Tensor* weight, const float* input, float* output) const {
    if (run.adapter == kNoAdapter) return;
    const auto adapter = adapters_.find(run.adapter);
    if (adapter == adapters_.end()) Fail(ErrorCode::kInternal, "Adapter ", run.adapter, " is not loaded.");
    const auto found = adapter->second->find(weight);
    if (found == adapter->second->end()) return;
    const LowRank& change = found->second;
    std::vector<float> reduced(change.down.rows);
    float* middle = reduced.data();
    AddProducts(change.down, {&input, 1}, {&middle, 1});
    for (float& value : reduced) value = static_cast<float>(double{value} * change.scale * run.adapter_scale);
    AddProducts(change.up, {&middle, 1}, {&output, 1});
  }

  void RunStep(const RopeStoreStep& step, Rows rows) {
    for (size_t r = 0; r < rows.size(); ++r) {
      if (step.state < 0) {
        Rotate(plan().ropes[step.rope], rows[r].position, rows[r].run->is_long, Features(step.queries, r),
               RowOf(step.rotated_queries, r));
        continue;
      }
      EncodeRow(storage_, Features(step.keys, r), Stored(rows[r], rows[r].position, step.state, false, 0));
      EncodeRow(storage_, Features(step.values, r), Stored(rows[r], rows[r].position, step.state, true, 0));
    }
  }

  void RunStep(const AttentionStep& step, Rows rows) {
    const size_t size = plan().states[step.state].head_size;
    for (size_t r = 0; r < rows.size(); ++r) {
      for (int32_t head = 0; head < step.spec.heads; ++head) {
        Attend(step, rows[r], head, RowOf(step.queries, r) + head * size, RowOf(step.output, r) + head * size);
      }
    }
  }

  void Attend(const AttentionStep& step, const BatchRow& row, int32_t head, const float* query, float* out) const {
    const StateSpec& state = plan().states[step.state];
    const int32_t kv_head = head / (step.spec.heads / state.heads);
    const int32_t first = row.FirstSeen(state);
    std::vector<float> stored(state.head_size);
    std::vector<double> scores;
    for (int32_t position = first; position <= row.LastSeen(state); ++position) {
      DecodeRow(storage_, Stored(row, position, step.state, false, kv_head), stored);
      scores.push_back(Dot(query, stored.data(), stored.size()) * step.spec.scale);
    }
    const double highest = *std::max_element(scores.begin(), scores.end());
    double total = 0;
    std::vector<double> sum(stored.size());
    for (int32_t position = first; position <= row.LastSeen(state); ++position) {
      const double share = exact::Exp(scores[position - first] - highest);
      total += share;
      DecodeRow(storage_, Stored(row, position, step.state, true, kv_head), stored);
      for (size_t i = 0; i < sum.size(); ++i) sum[i] += share * stored[i];
    }
    for (size_t i = 0; i < sum.size(); ++i) out[i] = static_cast<float>(sum[i] / total);
  }

  // The state is [feature][earlier input], oldest first.
  void RunStep(const ConvolveStep& step, Rows /*rows*/) {
    const std::vector<float> weight = ReadFloats(*step.weight);
    const std::vector<float> bias = FloatsOr(step.bias, Width(step.input), 0);
    const size_t taps = step.weight->columns;
    std::vector<float> recent(taps);
    for (const RunRows& rows : batch().runs()) {
      for (size_t i = 0; i < bias.size(); ++i) {
        float* state = blocks().RecurrentOf(*rows.run) + step.state_offset + i * (taps - 1);
        for (int32_t token = 0; token < rows.size(); ++token) {
          *std::copy_n(state, taps - 1, recent.begin()) = RowOf(step.input, rows[token])[i];
          RowOf(step.output, rows[token])[i] =
              static_cast<float>(Dot(&weight[i * taps], recent.data(), taps) + bias[i]);
          std::copy(recent.begin() + 1, recent.end(), state);
        }
      }
    }
  }

  void RunStep(const ScanStep& step, Rows /*rows*/) {
    const ScanSpec& spec = step.spec;
    const std::vector<float> weight = ReadFloats(*step.weight);
    const std::vector<float> bias = ReadFloats(*step.bias);
    const int32_t keys = spec.key_heads * spec.key_size;
    for (const RunRows& rows : batch().runs()) {
      for (int32_t head = 0; head < spec.value_heads; ++head) {
        float* state = blocks().RecurrentOf(*rows.run) + step.state_offset + head * step.head_floats();
        for (int32_t token = 0; token < rows.size(); ++token) {
          const int32_t r = rows[token];
          const float* query = RowOf(step.mixed, r) + spec.KeyHeadOf(head) * spec.key_size;
          const double rate = double{RowOf(step.decays, r)[head]} + bias[head];
          const double softplus = rate > 40 ? rate : exact::Log(1 + exact::Exp(rate));
          DeltaRule(spec, query, query + keys, RowOf(step.mixed, r) + 2 * keys + head * spec.value_size,
                    exact::Exp(weight[head] * softplus),
                    Activate({Activation::kSigmoid}, RowOf(step.strengths, r)[head]), state,
                    RowOf(step.output, r) + head * spec.value_size);
        }
      }
    }
  }

  void RunStep(const ExpertsStep& step, Rows rows) {
    const ExpertWeights& weights = step.weights;
    const std::vector<float> scales = FloatsOr(weights.scales, weights.gate.size(), 1);
    const auto add_product = [](const Tensor* weight, const float* input, float* output) {
      AddProducts(*weight, {&input, 1}, {&output, 1});
    };
    for (size_t r = 0; r < rows.size(); ++r) {
      std::fill_n(RowOf(step.output, r), Width(step.output), 0.0F);
      const std::vector<double> shares = ExpertShares(step.spec, Features(step.scores, r));
      for (size_t expert = 0; expert < shares.size(); ++expert) {
        if (shares[expert] == 0) continue;
        std::vector<float> gate(step.spec.intermediate);
        std::vector<float> up(step.spec.intermediate);
        add_product(weights.gate[expert], RowOf(step.input, r), gate.data());
        add_product(weights.up[expert], RowOf(step.input, r), up.data());
        for (size_t i = 0; i < up.size(); ++i) {
          up[i] = static_cast<float>(Activate(step.spec.activation, gate[i]) * up[i] * shares[expert] * scales[expert]);
        }
        add_product(weights.down[expert], up.data(), RowOf(step.output, r));
      }
    }
  }

  void RunStep(const ElementwiseStep& step, Rows rows) {
    for (size_t r = 0; r < rows.size(); ++r) {
      for (size_t i = 0; i < Width(step.output); ++i) {
        double x = Activate(step.activation, RowOf(step.first, r)[step.first_feature + i]) * step.factor;
        if (step.operation == Operation::kMultiply) x *= RowOf(step.second, r)[i];
        if (step.operation == Operation::kAdd) x += RowOf(step.second, r)[i];
        RowOf(step.output, r)[i] = static_cast<float>(x);
      }
    }
  }

  WeightType storage_;
  std::vector<size_t> state_offsets_;
  std::map<int32_t, const Adapter*> adapters_;
};

bool IsSingle(const NormStep& step) { return step.gate == kNoBuffer && step.residual == kNoBuffer; }
bool IsSingle(const LinearStep& step) {
  const Projection& first = step.projections[0];
  return step.norm.size == 0 && step.projections.size() == 1 && first.activation.kind == Activation::kNone &&
         first.residual == kNoBuffer;
}
bool IsSingle(const RopeStoreStep& step) { return (step.rope < 0 || step.state < 0) && step.query_norm.size == 0; }
bool IsSingle(const ConvolveStep& step) { return step.activation.kind == Activation::kNone; }
bool IsSingle(const ExpertsStep& step) { return step.residual == kNoBuffer; }
bool IsSingle(const auto& /*step*/) { return true; }

class ReferenceBackend final : public Backend {
 public:
  Json Describe() const override { return Json::Object{{"device", "reference"}, {"threads", 1}}; }

  bool Accepts(const Step& step) const override {
    return std::visit([](const auto& work) { return IsSingle(work); }, step.work);
  }

  std::unique_ptr<Executable> Compile(const Plan& plan, Progress& progress) const override {
    progress.Report(1);
    return std::make_unique<ReferenceExecutable>(plan, MemoryNeedsOf(plan));
  }
};

}  // namespace
}  // namespace lodger::reference

std::unique_ptr<lodger::Backend> lodger::MakeReferenceBackend() {
  return std::make_unique<reference::ReferenceBackend>();
}
