#include "backend/reference/reference.h"

#include <algorithm>
#include <cmath>

#include "backend/host_executable.h"
#include "base/exact_math.h"
#include "quant/codec.h"

namespace lodger {
namespace {

double Dot(const float* a, const float* b, size_t size) {
  double sum = 0;
  for (size_t i = 0; i < size; ++i) sum += double{a[i]} * b[i];
  return sum;
}

// A page is [position][state][keys, then values], each in the cache's storage type.
class ReferenceExecutable final : public HostExecutable {
 public:
  explicit ReferenceExecutable(const Plan& compiled)
      : HostExecutable(compiled, MemoryNeedsOf(compiled).state_bytes_per_token * kPageTokens),
        storage_(StorageOf(compiled.options.kv)) {
    for (const StateSpec& state : compiled.states) {
      state_offsets_.push_back(position_bytes_);
      position_bytes_ += 2 * RowBytes(storage_, size_t{1} * state.heads * state.head_size);
    }
  }

  bool Execute(std::span<const Run> runs, const ExecuteOptions& options) override {
    batch().Assign(runs);
    return WalkSteps(options, [this](size_t, const auto& step, Rows rows) { RunStep(step, rows); });
  }

  Json Describe() const override { return Json::Object(); }

 private:
  using Rows = std::span<const BatchRow>;

  size_t Width(BufferId id) const { return plan().buffers[id].features; }

  std::byte* Stored(const BatchRow& row, int32_t position, int32_t state, bool values, int32_t head) const {
    const StateSpec& spec = plan().states[state];
    return pages()[row.pages[position / kPageTokens]].data() + position % kPageTokens * position_bytes_ +
           state_offsets_[state] + ((values ? spec.heads : 0) + head) * RowBytes(storage_, spec.head_size);
  }

  void RunStep(const EmbedStep& step, Rows rows) {
    RowReader reader(step.table->columns);
    for (size_t r = 0; r < rows.size(); ++r) reader.ReadFloats(*step.table, rows[r].token, RowOf(step.output, r));
  }

  void RunStep(const NormStep& step, Rows rows) {
    const std::vector<float> weight = ReadFloats(*step.norm.weight);
    for (size_t r = 0; r < rows.size(); ++r) {
      const float* x = RowOf(step.input, r);
      const double root = std::sqrt(Dot(x, x, weight.size()) / static_cast<double>(weight.size()) + step.norm.epsilon);
      for (size_t i = 0; i < weight.size(); ++i) RowOf(step.output, r)[i] = static_cast<float>(x[i] / root * weight[i]);
    }
  }

  void RunStep(const LinearStep& step, Rows rows) {
    const Projection& projection = step.projections[0];
    const Tensor& weight = *projection.weight;
    const std::vector<float> bias =
        projection.bias != nullptr ? ReadFloats(*projection.bias) : std::vector<float>(weight.rows);
    RowReader reader(weight.columns);
    std::vector<float> weights(weight.columns);
    for (int64_t out = 0; out < weight.rows; ++out) {
      reader.ReadFloats(weight, out, weights.data());
      for (size_t r = 0; r < rows.size(); ++r) {
        RowOf(projection.output, r)[out] =
            static_cast<float>(Dot(weights.data(), RowOf(step.input, r), weights.size()) + bias[out]);
      }
    }
  }

  void RunStep(const RopeStoreStep& step, Rows rows) {
    for (size_t r = 0; r < rows.size(); ++r) {
      if (step.state < 0) {
        Rotate(plan().ropes[step.rope], rows[r].position, {RowOf(step.queries, r), Width(step.queries)},
               RowOf(step.rotated_queries, r));
        continue;
      }
      for (const bool values : {false, true}) {
        const BufferId source = values ? step.values : step.keys;
        EncodeRow(storage_, {RowOf(source, r), Width(source)},
                  Stored(rows[r], rows[r].position, step.state, values, 0));
      }
    }
  }

  static void Rotate(const RopeSpec& rope, int32_t position, std::span<const float> in, float* out) {
    const size_t pairs = rope.frequencies.size();
    std::vector<float> turns(2 * pairs);
    rope.Turns(position, turns.data());
    std::copy(in.begin(), in.end(), out);
    for (size_t head = 0; head < in.size(); head += rope.head_size) {
      for (size_t i = 0; i < pairs; ++i) {
        const float first = in[head + i];
        const float second = in[head + pairs + i];
        out[head + i] = first * turns[i] - second * turns[pairs + i];
        out[head + pairs + i] = second * turns[i] + first * turns[pairs + i];
      }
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
    const int32_t first = step.spec.window > 0 ? std::max(0, row.position + 1 - step.spec.window) : 0;
    std::vector<float> stored(state.head_size);
    std::vector<double> scores;
    for (int32_t position = first; position <= row.position; ++position) {
      DecodeRow(storage_, Stored(row, position, step.state, false, kv_head), stored);
      scores.push_back(Dot(query, stored.data(), stored.size()) * step.spec.scale);
    }
    const double highest = *std::max_element(scores.begin(), scores.end());
    double total = 0;
    std::vector<double> sum(stored.size());
    for (int32_t position = first; position <= row.position; ++position) {
      const double share = exact::Exp(scores[position - first] - highest);
      total += share;
      DecodeRow(storage_, Stored(row, position, step.state, true, kv_head), stored);
      for (size_t i = 0; i < sum.size(); ++i) sum[i] += share * stored[i];
    }
    for (size_t i = 0; i < sum.size(); ++i) out[i] = static_cast<float>(sum[i] / total);
  }

  void RunStep(const ElementwiseStep& step, Rows rows) {
    for (size_t r = 0; r < rows.size(); ++r) {
      for (size_t i = 0; i < Width(step.output); ++i) {
        const float x = RowOf(step.first, r)[i];
        float& out = RowOf(step.output, r)[i];
        if (step.operation == Operation::kSilu) out = static_cast<float>(x / (1 + exact::Exp(-x)));
        if (step.operation == Operation::kMultiply) out = x * RowOf(step.second, r)[i];
        if (step.operation == Operation::kAdd) out = x + RowOf(step.second, r)[i];
      }
    }
  }

  WeightType storage_;
  std::vector<size_t> state_offsets_;
  size_t position_bytes_ = 0;
};

class ReferenceBackend final : public Backend {
 public:
  Json Describe() const override { return Json::Object{{"device", "reference"}, {"threads", 1}}; }

  bool Accepts(const Step& step) const override {
    if (const auto* linear = std::get_if<LinearStep>(&step.work)) {
      return linear->norm.weight == nullptr && linear->projections.size() == 1 &&
             linear->projections[0].residual == kNoBuffer;
    }
    const auto* store = std::get_if<RopeStoreStep>(&step.work);
    return store == nullptr || store->rope < 0 || store->state < 0;
  }

  std::unique_ptr<Executable> Compile(const Plan& plan, Progress& progress) const override {
    progress.Report(1);
    return std::make_unique<ReferenceExecutable>(plan);
  }
};

}  // namespace

std::unique_ptr<Backend> MakeReferenceBackend() { return std::make_unique<ReferenceBackend>(); }

}  // namespace lodger
