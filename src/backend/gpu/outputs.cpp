#include "backend/gpu/outputs.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace lodger::gpu {

Outputs::Outputs(const Plan& plan, Tenancy& tenancy, const Allocation& arena, const Allocation& read_back)
    : shape_(plan.buffers[plan.output]),
      tenancy_(tenancy),
      arena_(arena),
      read_back_(read_back),
      rows_(std::min<size_t>(plan.options.max_outputs, BatchClass::kMostBestRows)) {}

void Outputs::Arrive(int32_t count, std::optional<size_t> found_offset) {
  all_whole_ = !found_offset;
  if (all_whole_) return;
  static_assert(sizeof(Candidate) == 2 * kWordBytes && offsetof(Candidate, value) == 0);
  const std::byte* list = read_back_.host() + *found_offset;
  for (Row& row : std::span(rows_).first(count)) {
    uint found = 0;
    std::memcpy(&found, list, sizeof(found));
    const std::span best = std::span(row.best).first(found <= kMostFound ? found : 0);
    std::memcpy(best.data(), list + sizeof(Candidate), best.size_bytes());
    const auto is_sound = [&](Candidate candidate) {
      return std::isfinite(candidate.value) && candidate.id >= 0 && candidate.id < shape_.features;
    };
    row.whole = false;
    row.found = std::ranges::all_of(best, is_sound) ? best.size() : 0;
    std::ranges::sort(best.first(row.found), RanksBefore);
    list += kFoundWords * kWordBytes;
  }
}

std::span<const Candidate> Outputs::Best(int32_t index) const {
  if (all_whole_) return {};
  return std::span(rows_[index].best).first(rows_[index].found);
}

std::span<const float> Outputs::Whole(int32_t index) {
  const size_t offset = size_t{1} * index * shape_.stride * kWordBytes;
  if (!all_whole_ && !rows_[index].whole) {
    auto fetch = fetches_.find(index);
    if (fetch == fetches_.end()) {
      const Command copy = Copy{arena_.buffer(), (kPlanAt + shape_.offset) * kWordBytes + offset, read_back_.buffer(),
                                offset, shape_.features * kWordBytes};
      fetch = fetches_.emplace(index, tenancy_.Record({&copy, 1})).first;
    }
    tenancy_.Submit(fetch->second);
    fetch->second.program->Wait();
    rows_[index].whole = true;
  }
  return {reinterpret_cast<const float*>(read_back_.host() + offset), static_cast<size_t>(shape_.features)};
}

}  // namespace lodger::gpu
