#include "backend/cpu/low_rank.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "backend/cpu/product.h"

namespace lodger::cpu {
namespace {

constexpr int kFewTaskPanels = 2;

// Lays float matrices out as panels, one after another. Without memory it only counts the bytes.
class PanelWriter {
 public:
  explicit PanelWriter(std::byte* memory = nullptr) : memory_(memory) {}

  size_t bytes() const { return bytes_; }

  // The tensors' rows, one under another. Columns are not padded: a kernel reads on into the next panel, and multiplies
  // what it finds there by the zeros that pad its input. So a small rank costs no more memory traffic than it must.
  PackedMatrix Write(std::span<const Tensor* const> tensors) {
    WeightType type = tensors.front()->type;
    const int64_t columns = tensors.front()->columns;
    int64_t rows = 0;
    for (const Tensor* tensor : tensors) {
      if (tensor->type != type) type = WeightType::kF32;
      rows += tensor->rows;
    }
    const size_t size = FormatOf(type).block_bytes;
    const size_t panel_bytes = columns * kPanelRows * size;
    const size_t start = std::exchange(bytes_, RoundUp(bytes_ + PanelCount(rows) * panel_bytes, kLineBytes));
    // What follows may be of another type, whose bytes could read as NaN.
    bytes_ += size_t{kBlockColumns} * kPanelRows * size;
    if (memory_ == nullptr) return {};

    RowReader reader(columns);
    std::vector<float> floats(columns);
    size_t row = 0;
    for (const Tensor* tensor : tensors) {
      for (int64_t i = 0; i < tensor->rows; ++i, ++row) {
        if (tensor->type != type) reader.ReadFloats(*tensor, i, floats.data());
        const std::byte* from =
            tensor->type == type ? reader.Read(*tensor, i) : std::as_bytes(std::span(floats)).data();
        std::byte* to = memory_ + start + row / kPanelRows * panel_bytes + row % kPanelRows * size;
        for (int64_t j = 0; j < columns; ++j) std::memcpy(to + j * kPanelRows * size, from + j * size, size);
      }
    }
    return {type, static_cast<int>(columns), {memory_ + start, panel_bytes, static_cast<int>(PanelCount(rows))}};
  }

 private:
  std::byte* memory_;
  size_t bytes_ = 0;
};

// The parts of a divided weight have the same `down`.
bool SameValues(const Tensor& first, const Tensor& second) {
  return first.stored.data() == second.stored.data() && first.rows == second.rows && first.type == second.type;
}

void Enlarge(SystemMemory& memory, size_t bytes) {
  if (memory.bytes().size() < bytes) memory = SystemMemory(bytes);
}

}  // namespace

void LowRankRunner::Load(int32_t number, const Adapter& adapter) {
  const auto pack_step = [&](const LinearStep& step, PanelWriter& writer) {
    StepChange change;
    std::vector<const Tensor*> downs;
    for (const Projection& projection : step.projections) {
      Up& up = change.ups.emplace_back();
      const auto found = adapter.find(projection.weight);
      if (found == adapter.end()) continue;
      const LowRank& low_rank = found->second;
      const auto rank = static_cast<int>(low_rank.down.rows);
      if (downs.empty() || !SameValues(*downs.back(), low_rank.down)) {
        downs.push_back(&low_rank.down);
        change.ranks += rank;
      }
      const Tensor* matrix = &low_rank.up;
      up = {writer.Write({&matrix, 1}), change.ranks - rank, low_rank.scale, change.token_bytes};
      change.token_bytes += Product::TokenBytes(KernelsOf(up.matrix), rank);
    }
    if (!downs.empty()) change.down = writer.Write(downs);
    return change;
  };
  const auto pack = [&](PanelWriter& writer) {
    std::vector<StepChange> steps;
    for (const Step& step : plan_.steps) {
      if (const auto* linear = std::get_if<LinearStep>(&step.work)) steps.push_back(pack_step(*linear, writer));
    }
    return steps;
  };
  PanelWriter counter;
  pack(counter);
  PackedAdapter packed = {SystemMemory(counter.bytes())};
  PanelWriter writer(packed.memory.data());
  packed.steps = pack(writer);
  Reserve(packed);
  adapters_.insert_or_assign(number, std::move(packed));
}

void LowRankRunner::Reserve(const PackedAdapter& adapter) {
  size_t ranks = reduced_stride_;
  size_t token_bytes = 0;
  int columns = 0;
  for (const StepChange& change : adapter.steps) {
    ranks = std::max<size_t>(ranks, RoundUp(change.ranks, kRowAlignment));
    token_bytes = std::max(token_bytes, change.token_bytes);
    columns = std::max({columns, change.down.columns, change.ranks});
  }
  const size_t tokens = plan_.options.max_tokens;
  uses_.reserve(tokens);
  batch_groups_.reserve(tokens);
  groups_.reserve(tokens);
  tasks_.reserve(tokens * DivideUp(ranks, kFewTaskPanels * kPanelRows));
  Enlarge(reduced_, tokens * ranks * sizeof(float));
  reduced_stride_ = ranks;
  // Each group is padded to whole tiles: a few tokens to less than twice as many, and more by less than a tile.
  Enlarge(up_inputs_, tokens * (1 + DivideUp(TileTokens(), kFewTokens)) * token_bytes);
  // Room for a row of features or of ranks, a task's prepared input, and totals.
  const size_t input_bytes = (1 + TaskTokens()) * Product::TokenBytes(KernelsOf({}), columns);
  const size_t totals_bytes = (tokens + TaskTokens()) * kMaxTaskPanels * kPanelRows * sizeof(float);
  scratch_.resize(pool_.size());
  for (SystemMemory& scratch : scratch_) Enlarge(scratch, input_bytes + totals_bytes);
}

void LowRankRunner::Begin(std::span<const BatchRow> rows) {
  uses_.clear();
  batch_groups_.clear();
  for (size_t row = 0; row < rows.size(); ++row) {
    const Run& run = *rows[row].run;
    if (run.adapter == kNoAdapter || run.adapter_scale == 0) continue;
    if (!adapters_.contains(run.adapter)) Fail(ErrorCode::kInternal, "Adapter ", run.adapter, " is not loaded.");
    uses_.push_back({static_cast<int>(row), run.adapter_scale});
  }
  const auto number_of = [&](const ExpertUse& use) { return rows[use.token].run->adapter; };
  std::ranges::sort(uses_, {}, [&](const ExpertUse& use) { return std::pair(number_of(use), use.token); });
  for (auto first = uses_.begin(); first != uses_.end();) {
    const int32_t number = number_of(*first);
    const auto end = std::find_if(first, uses_.end(), [&](const ExpertUse& use) { return number_of(use) != number; });
    batch_groups_.push_back({&adapters_.at(number), {first, end}});
    first = end;
  }
}

bool LowRankRunner::Reduce(size_t step, const Rows& input, const NormOp& norm, int tokens) {
  groups_.clear();
  tasks_.clear();
  std::byte* inputs = up_inputs_.data();
  for (Group group : batch_groups_) {
    group.change = &group.adapter->steps[step];
    const auto count =
        static_cast<int>(std::ranges::lower_bound(group.uses, tokens, {}, &ExpertUse::token) - group.uses.begin());
    if (count == 0 || group.change->ranks == 0) continue;
    group.uses = group.uses.first(count);
    group.inputs = inputs;
    inputs += PaddedTokens(group) * group.change->token_bytes;
    groups_.push_back(group);

    const int ranks = group.change->ranks;
    for (int first = 0; first < count; first += TaskTokens()) {
      const int size = std::min(TaskTokens(), count - first);
      const bool few = size <= kFewTokens;
      const int panels = few ? DivideUp(ranks, kPanelRows) : group.change->down.panels.count;
      const int most = few ? kFewTaskPanels : kMaxTaskPanels;
      for (int panel = 0; panel < panels; panel += most) {
        tasks_.push_back({&groups_.back(), first, size, panel, std::min(most, panels - panel)});
      }
    }
  }
  if (tasks_.empty()) return false;
  pool_.Run(static_cast<int>(tasks_.size()),
            [&](int task, int thread) { MultiplyDown(tasks_[task], input, norm, thread); });
  std::erase_if(tasks_, [](const Task& task) { return task.panel != 0; });
  pool_.Run(static_cast<int>(tasks_.size()), [&](int task, int thread) { PrepareUps(tasks_[task], thread); });
  return true;
}

void LowRankRunner::MultiplyDown(const Task& task, const Rows& input, const NormOp& norm, int thread) const {
  const PackedMatrix& down = task.group->change->down;
  const std::span<const ExpertUse> uses = task.group->uses.subspan(task.first, task.count);
  const Product product(KernelsOf(down), input.features, task.count);
  float* normed = scratch_[thread].data<float>();
  std::byte* prepared = scratch_[thread].data() + Product::TokenBytes(KernelsOf(down), input.features);
  for (int i = 0; i < task.count; ++i) {
    product.Prepare(norm.Apply(kernels_, input[uses[i].token], input.features, normed), i, prepared);
  }
  const PanelRange panels = SliceOf(down.panels, task.panel, task.panels);
  const Totals totals = product.Multiply(panels, panels, prepared, kManyStreams,
                                         reinterpret_cast<float*>(prepared + product.input_bytes()));
  for (int panel = 0; panel < task.panels; ++panel) {
    for (int i = 0; i < task.count; ++i) {
      std::copy_n(totals.values + (panel * totals.padded_tokens + i) * kPanelRows, kPanelRows,
                  Reduced(uses[i].token) + (task.panel + panel) * kPanelRows);
    }
  }
}

size_t LowRankRunner::PaddedTokens(const Group& group) const {
  return Product(KernelsOf({}), 0, static_cast<int>(group.uses.size())).padded_tokens();
}

void LowRankRunner::PrepareUps(const Task& task, int thread) const {
  const Group& group = *task.group;
  float* scaled = scratch_[thread].data<float>();
  for (const Up& up : group.change->ups) {
    if (up.matrix.panels.count == 0) continue;
    const Product product(KernelsOf(up.matrix), up.matrix.columns, static_cast<int>(group.uses.size()));
    for (int i = task.first; i < task.first + task.count; ++i) {
      const float* reduced = Reduced(group.uses[i].token) + up.first_rank;
      for (int rank = 0; rank < up.matrix.columns; ++rank) scaled[rank] = reduced[rank] * up.scale;
      product.Prepare(scaled, i, group.inputs + PaddedTokens(group) * up.token_offset);
    }
  }
}

void LowRankRunner::AddTo(size_t projection, int panel, int count, float* totals, int padded_tokens, int thread) const {
  for (const Group& group : groups_) {
    const Up& up = group.change->ups[projection];
    if (up.matrix.panels.count == 0) continue;
    const auto tokens = static_cast<int>(group.uses.size());
    const std::byte* input = group.inputs + PaddedTokens(group) * up.token_offset;
    const Totals addends =
        Product(KernelsOf(up.matrix), up.matrix.columns, tokens)
            .Multiply(SliceOf(up.matrix.panels, panel, count), SliceOf(up.matrix.panels, panel + count, count), input,
                      streaming_, scratch_[thread].data<float>());
    for (int i = 0; i < count; ++i) {
      kernels_.accumulate({addends.values + i * addends.padded_tokens * kPanelRows, addends.padded_tokens}, 1,
                          group.uses.data(), tokens, totals + i * padded_tokens * kPanelRows, kPanelRows);
    }
  }
}

}  // namespace lodger::cpu
