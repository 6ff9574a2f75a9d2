#include "backend/cpu/attention.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "backend/erase.h"

namespace lodger::cpu {
namespace {

constexpr int kGroupQueries = 24;   // a task reads each span from memory once for about this many
constexpr int kTasksPerThread = 8;  // with fewer, whole heads share out unevenly, and spans become the tasks
constexpr size_t kSharedPartialBytes = size_t{8} << 20;

size_t BytesInPage(const Plan& plan, const StateSpec& state) {
  return size_t{2} * state.heads * HeadLayout(plan.options.kv, state.head_size).half_bytes;
}

}  // namespace

struct PagedAttention::Job {
  const AttentionStep& step;
  const StateSpec& state;
  const HeadLayout& layout;
  Rows queries;
  Rows output;
  std::span<const BatchRow> rows;
  int kv_heads;
  int sharing;  // query heads for each KV head

  size_t partial_floats() const { return kPartialHeader + layout.stride; }
  int FirstSeen(int row) const { return rows[row].FirstSeen(state); }
  int LastSeen(int row) const { return rows[row].LastSeen(state); }
  // Where query `index` of a group lies in the queries or the output.
  float* At(const Rows& buffer, const RowGroup& group, int head, int index) const {
    return buffer[group.row + index / sharing] + (head * sharing + index % sharing) * layout.size;
  }
};

size_t PagedAttention::PageBytes(const Plan& plan, StateKind kind) {
  size_t bytes = 0;
  for (const StateSpec& state : plan.states) bytes += KindOf(state) == kind ? BytesInPage(plan, state) : 0;
  return bytes;
}

void PagedAttention::ErasePositions(const Plan& plan, StateKind kind, int32_t first, std::span<std::byte> page) {
  const auto erase = [&](size_t items, size_t item_bytes, bool by_position) {
    const size_t size = items * item_bytes * kPageTokens;
    EraseInRows(page.first(size), by_position ? items * item_bytes : item_bytes, first);
    page = page.subspan(size);
  };
  const bool scaled = plan.options.kv == KvType::kQ8_0;
  for (const StateSpec& state : plan.states) {
    if (KindOf(state) != kind) continue;
    const size_t stride = HeadLayout(plan.options.kv, state.head_size).stride;
    for (int half = 0; half < 2 * state.heads; ++half) {
      const bool values = half % 2 == 1;
      erase(stride, scaled ? 1 : sizeof(uint16_t), values);
      if (scaled) erase(stride / kBlockColumns, sizeof(uint16_t), values);
    }
  }
}

PagedAttention::PagedAttention(const Plan& plan, const KernelSet& kernels, ThreadPool& pool, const HostBlocks& blocks,
                               Streaming streaming)
    : plan_(plan),
      kernels_(kernels),
      state_kernels_(kernels.states[static_cast<size_t>(plan.options.kv)]),
      pool_(pool),
      blocks_(blocks),
      streaming_(streaming),
      shared_partials_(kSharedPartialBytes),
      spans_done_(kTasksPerThread * pool.size()) {
  std::array<size_t, kStateKinds> filled{};
  for (const StateSpec& state : plan.states) {
    size_t& offset = filled[static_cast<size_t>(KindOf(state))];
    state_offsets_.push_back(offset);
    offset += BytesInPage(plan, state);
    layouts_.emplace_back(plan.options.kv, state.head_size);
  }
  for (const RopeSpec& rope : plan.ropes) turns_.emplace_back(2 * rope.frequencies.size() * plan.options.max_tokens);
  size_t scratch_floats = 0;
  for (const Step& step : plan.steps) {
    if (const auto* attention = std::get_if<AttentionStep>(&step.work)) {
      const size_t queries = std::max(kGroupQueries, attention->spec.heads / plan.states[attention->state].heads);
      scratch_floats = std::max(scratch_floats, 2 * queries * (kPartialHeader + layouts_[attention->state].stride));
    }
  }
  for (int thread = 0; thread < pool.size(); ++thread) scratch_.emplace_back(scratch_floats * sizeof(float));
  groups_.reserve(plan.options.max_tokens);
}

std::byte* PagedAttention::HeadIn(const BatchRow& row, int32_t page, int32_t state, int head) const {
  const StateKind kind = KindOf(plan_.states[state]);
  return blocks_.At(kind, row.Page(kind, page)) + state_offsets_[state] + size_t{2} * head * layouts_[state].half_bytes;
}

void PagedAttention::Begin(std::span<const BatchRow> rows) {
  for (size_t i = 0; i < turns_.size(); ++i) {
    const RopeSpec& rope = plan_.ropes[i];
    for (size_t row = 0; row < rows.size(); ++row) {
      rope.Turns(rows[row].position, rows[row].run->is_long, turns_[i].data() + 2 * rope.frequencies.size() * row);
    }
  }
}

void PagedAttention::RotateAndStore(const StoreOp& op, std::span<const BatchRow> rows) {
  const RopeStoreStep& step = op.step;
  const int size = step.rope >= 0 ? plan_.ropes[step.rope].head_size : layouts_[step.state].size;
  const auto rotate = [&](const NormOp& norm, const float* head, int row, float* normed, float* out) {
    const auto pairs = static_cast<int>(plan_.ropes[step.rope].frequencies.size());
    kernels_.rotate(norm.Apply(kernels_, head, size, normed), size, turns_[step.rope].data() + size_t{2} * pairs * row,
                    pairs, out);
  };
  // A task is a page's worth of rows for one KV head and its share of the query heads.
  const int parts = step.state >= 0 ? plan_.states[step.state].heads : 1;
  const int heads = op.queries.features / size;
  const auto count = static_cast<int>(rows.size());
  pool_.Run(DivideUp(count, kPageTokens) * parts, [&](int task, int thread) {
    auto* normed = scratch_[thread].data<float>();
    float* rotated = normed + size;
    const int part = task % parts;
    for (int row = task / parts * kPageTokens, end = std::min(count, row + kPageTokens); row < end; ++row) {
      for (int head = heads * part / parts; head < heads * (part + 1) / parts; ++head) {
        rotate(op.query_norm, op.queries[row] + head * size, row, normed, op.rotated_queries[row] + head * size);
      }
      if (step.state < 0) continue;
      const float* key = op.keys[row] + part * size;
      if (step.rope >= 0) rotate(op.key_norm, std::exchange(key, rotated), row, normed, rotated);
      const float* value = op.value_norm.Apply(kernels_, op.values[row] + part * size, size, normed);
      const int position = rows[row].position;
      std::byte* page = HeadIn(rows[row], position / kPageTokens, step.state, part);
      const bool finite = state_kernels_.store(layouts_[step.state], key, value, page, position % kPageTokens);
      // The cache holds only finite numbers, so it is a query that carries the fault on to the logits.
      if (!finite && heads > 0) op.rotated_queries[row][op.queries.features / parts * part] = NAN;
    }
  });
}

void PagedAttention::Attend(const AttendOp& op, std::span<const BatchRow> rows) {
  const AttentionStep& step = op.step;
  const StateSpec& state = plan_.states[step.state];
  const int kv_heads = state.heads;
  const Job job = {step, state,    layouts_[step.state],      op.queries, op.output,
                   rows, kv_heads, step.spec.heads / kv_heads};
  const int most_rows = std::max(1, kGroupQueries / job.sharing);
  groups_.clear();
  int spans = 0;
  size_t partials = 0;
  for (int row = 0, end = 0; static_cast<size_t>(row) < rows.size(); row = end) {
    for (end = row + 1; static_cast<size_t>(end) < rows.size() && end - row < most_rows; ++end) {
      if (rows[end].run != rows[row].run || rows[end].position != rows[end - 1].position + 1) break;
    }
    const int first_span = job.FirstSeen(row) / kSpanTokens;
    const int count = job.LastSeen(end - 1) / kSpanTokens + 1 - first_span;
    groups_.push_back({row, end - row, first_span, count, spans, partials});
    spans += count;
    partials += size_t{1} * count * (end - row) * step.spec.heads;
  }

  const int tasks = static_cast<int>(groups_.size()) * kv_heads;
  if (pool_.size() > 1 && tasks <= kTasksPerThread * pool_.size() && static_cast<size_t>(spans) > groups_.size() &&
      partials * job.partial_floats() * sizeof(float) <= kSharedPartialBytes) {
    const int64_t all = int64_t{spans} * kv_heads;
    const auto parts = static_cast<int>(std::min<int64_t>(all, kTasksPerThread * pool_.size()));
    pool_.Run(parts, [&](int part, int) {
      RunSplit(job, static_cast<int>(all * part / parts), static_cast<int>(all * (part + 1) / parts));
    });
  } else {
    pool_.Run(tasks, [&](int task, int thread) { RunWhole(job, task, thread); });
  }
}

void PagedAttention::RunWhole(const Job& job, int task, int thread) {
  const RowGroup& group = groups_[task % groups_.size()];
  const auto head = static_cast<int>(task / groups_.size());
  auto* partials = scratch_[thread].data<float>();
  float* later = partials + group.rows * job.sharing * job.partial_floats();
  AttendToSpan(job, group, head, group.first_span, partials);
  for (int i = 1; i < group.spans; ++i) {
    AttendToSpan(job, group, head, group.first_span + i, later);
    MergeSpan(job, group, partials, later);
  }
  WriteOutput(job, group, head, partials);
}

// Takes the spans from `begin` to `end`, counted through the groups and their heads. Whoever finishes a head's last
// span merges them all, in order.
void PagedAttention::RunSplit(const Job& job, int begin, int end) {
  size_t index = 0;
  while (begin < end) {
    while ((groups_[index].spans_before + groups_[index].spans) * job.kv_heads <= begin) ++index;
    const RowGroup& group = groups_[index];
    const int head = (begin - group.spans_before * job.kv_heads) / group.spans;
    const int first = (begin - group.spans_before * job.kv_heads) % group.spans;
    const int count = std::min(group.spans - first, end - begin);
    begin += count;
    const size_t span_floats = group.rows * job.sharing * job.partial_floats();
    float* partials = shared_partials_.data<float>() + group.partials_before * job.partial_floats() +
                      size_t{1} * head * group.spans * span_floats;
    for (int span = first; span < first + count; ++span) {
      AttendToSpan(job, group, head, group.first_span + span, partials + span * span_floats);
    }

    std::atomic<int>& done = spans_done_[index * job.kv_heads + head];
    if (done.fetch_add(count, std::memory_order_acq_rel) + count < group.spans) continue;
    done.store(0, std::memory_order_relaxed);
    for (int i = 1; i < group.spans; ++i) MergeSpan(job, group, partials, partials + i * span_floats);
    WriteOutput(job, group, head, partials);
  }
}

void PagedAttention::AttendToSpan(const Job& job, const RowGroup& group, int head, int span, float* partials) const {
  const int first_page = job.FirstSeen(group.row) / kPageTokens;
  const int last_page = job.LastSeen(group.row + group.rows - 1) / kPageTokens;
  const auto page = [&](int of_span, int i, int of_head) -> const std::byte* {
    const int index = of_span * kSpanPages + i;
    const bool seen = of_head < job.kv_heads && index >= first_page && index <= last_page;
    return seen ? HeadIn(job.rows[group.row], index, job.step.state, of_head) : nullptr;
  };
  SpanArgs args = {.head = job.layout, .scale = job.step.spec.scale};
  const bool last_span = span + 1 == group.first_span + group.spans;
  for (int i = 0; i < kSpanPages; ++i) {
    args.pages[i] = page(span, i, head);
    args.next[i] = last_span ? page(group.first_span, i, head + 1) : page(span + 1, i, head);
  }

  const int prefetch_run = streaming_.streams == 1 ? job.layout.half_bytes : 4 * kLineBytes;
  const int queries = group.rows * job.sharing;
  const int tile = DivideUp(queries, DivideUp(queries, kMaxSpanQueries));
  for (int first = 0; first < queries; first += tile) {
    args.count = std::min(tile, queries - first);
    args.prefetch_run = queries <= 2 * kMaxSpanQueries && first == 0 ? prefetch_run : 0;
    for (int i = 0; i < args.count; ++i) {
      const int row = group.row + (first + i) / job.sharing;
      args.queries[i] = {job.At(job.queries, group, head, first + i),
                         std::clamp(job.FirstSeen(row) - span * kSpanTokens, 0, kSpanTokens),
                         std::clamp(job.LastSeen(row) + 1 - span * kSpanTokens, 0, kSpanTokens),
                         partials + (first + i) * job.partial_floats()};
    }
    state_kernels_.attend(args);
  }
}

void PagedAttention::MergeSpan(const Job& job, const RowGroup& group, float* partials, const float* later) const {
  for (int i = 0; i < group.rows * job.sharing; ++i) {
    kernels_.merge(partials + i * job.partial_floats(), later + i * job.partial_floats(), job.layout.stride);
  }
}

void PagedAttention::WriteOutput(const Job& job, const RowGroup& group, int head, const float* partials) const {
  for (int i = 0; i < group.rows * job.sharing; ++i, partials += job.partial_floats()) {
    kernels_.conclude(partials, job.layout.size, job.At(job.output, group, head, i));
  }
}

}  // namespace lodger::cpu
