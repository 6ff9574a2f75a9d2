#include "backend/gpu/batch_table.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace lodger::gpu {
namespace {

constexpr uint kLeastDepth = 2048;

uint ClassOf(uint count, uint most) { return count == 0 ? 0 : std::min(std::bit_ceil(count), most); }

uint EndOf(const Run& run) { return run.position + run.tokens.size(); }

}  // namespace

BatchClass BatchClass::Largest(const Plan& plan) {
  const uint rows = plan.options.max_tokens;
  return {rows, std::min<uint>(plan.options.max_outputs, rows), rows};
}

void BatchClass::Assign(const Plan& plan, std::span<const Run> batch, const ExecuteOptions& options) {
  rows = outputs = depth = 0;
  adapters.clear();
  for (const Run& run : batch) {
    rows += run.tokens.size();
    outputs += run.outputs;
    depth = std::max(depth, EndOf(run));
    const auto place = std::ranges::lower_bound(adapters, run.adapter);
    if (run.adapter != kNoAdapter && (place == adapters.end() || *place != run.adapter)) {
      adapters.insert(place, run.adapter);
    }
  }
  best = options.best > 0 && outputs > 0 && outputs <= kMostBestRows;
  timed = !options.step_seconds.empty();
  rows = ClassOf(rows, plan.options.max_tokens);
  outputs = ClassOf(outputs, std::min<uint>(plan.options.max_outputs, rows));
  runs = ClassOf(batch.size(), rows);
  depth = rows > kMostStreamedRows ? std::bit_ceil(std::max(depth, kLeastDepth)) : 0;
}

TableLayout::TableLayout(const Plan& plan, const BatchClass& size)
    : stretches(RowAt(size.rows)),
      runs(stretches + 2 * size.StretchesIn(size.rows)),
      run_rows(runs + kRunWords * size.runs),
      turns(run_rows + size.rows),
      pages(turns + size.rows * TurnsBefore(plan, plan.ropes.size())) {
  const size_t kinds = (plan.Keeps(StateKind::kFull) ? 1 : 0) + (plan.Keeps(StateKind::kWindow) ? 1 : 0);
  // Without causality, each text lies whole in the batch.
  const size_t page_count = plan.causal() ? size_t{size.runs} * Parts(plan.options.context, kPageTokens)
                                          : size.rows / kPageTokens + size.runs;
  words = pages + kinds * page_count;
}

uint TableLayout::TurnsBefore(const Plan& plan, size_t rope) {
  uint words = 0;
  for (const RopeSpec& earlier : std::span(plan.ropes).first(rope)) words += 2 * earlier.frequencies.size();
  return words;
}

BatchTable::BatchTable(const Plan& plan)
    : plan_(plan),
      turn_words_(TableLayout::TurnsBefore(plan, plan.ropes.size())),
      keeps_pages_{plan.Keeps(StateKind::kFull), plan.Keeps(StateKind::kWindow)},
      turns_(kMaxHeadSize) {}

std::span<const uint> BatchTable::Write(const Batch& batch, const BatchClass& size, int32_t best) {
  const TableLayout places(plan_, size);
  if (words_.size() < places.words) words_.resize(places.words);
  next_row_list_ = places.run_rows;
  next_page_ = places.pages;
  uint outputs = 0;
  uint entry = places.runs;
  for (const RunRows& rows : batch.runs()) {
    WriteRun(rows, entry, places);
    entry += kRunWords;
    outputs += rows.run->outputs;
  }
  WriteStretches(batch.rows(), outputs, places.stretches);
  words_[kRowCount] = batch.rows().size();
  words_[kRowCount + kOutputsOnly] = outputs;
  words_[kRunCount] = batch.runs().size();
  words_[kBestCount] = best;
  return std::span(words_).first(next_page_);
}

void BatchTable::WriteRun(const RunRows& rows, uint entry, const TableLayout& places) {
  const Run& run = *rows.run;
  words_[entry + kRunRows] = next_row_list_;
  words_[entry + kRunSize] = rows.size();
  words_[entry + kRunFrom] = run.recurrent_from == kNoBlock ? kNoState : run.recurrent_from;
  words_[entry + kRunTo] = run.recurrent_to;

  std::array<uint, 2> pages = {};
  for (size_t kind = 0; kind < pages.size(); ++kind) {
    if (!keeps_pages_[kind]) continue;
    pages[kind] = next_page_;
    const uint count = Parts(EndOf(run), kPageTokens);
    if (next_page_ + count > places.words) Fail(ErrorCode::kInternal, "A run ends beyond the plan's context.");
    std::copy_n((kind == 0 ? run.pages : run.window_pages).begin(), count, &words_[next_page_]);
    next_page_ += count;
  }

  for (int32_t token = 0; token < rows.size(); ++token) {
    const uint row = words_[next_row_list_++] = rows[token];
    uint* fields = &words_[RowAt(row)];
    fields[kRowPosition] = run.position + token;
    fields[kRowEnd] = EndOf(run);
    std::ranges::copy(pages, fields + kRowPages);
    fields[kRowAdapter] = run.adapter;
    fields[kRowAdapterScale] = std::bit_cast<uint>(run.adapter_scale);
    // A GPU's sine is exact only for small angles.
    uint* turns = words_.data() + (fields[kRowTurns] = places.turns + row * turn_words_);
    for (const RopeSpec& rope : plan_.ropes) {
      rope.Turns(run.position + token, run.is_long, turns_.data());
      std::memcpy(turns, turns_.data(), 2 * rope.frequencies.size() * kWordBytes);
      turns += 2 * rope.frequencies.size();
    }
  }
}

void BatchTable::WriteStretches(std::span<const BatchRow> rows, uint outputs, uint place) {
  uint count = 0;
  words_[kStretchCount + kOutputsOnly] = 0;
  for (uint first = 0, end = 1; first < rows.size(); first = end++) {
    while (end < rows.size() && end != outputs && end - first < kStretchRows && rows[end].run == rows[first].run) ++end;
    words_[place + 2 * count] = first;
    words_[place + 2 * count + 1] = end - first;
    ++count;
    if (end == outputs) words_[kStretchCount + kOutputsOnly] = count;
  }
  words_[kStretchCount] = count;
}

}  // namespace lodger::gpu
