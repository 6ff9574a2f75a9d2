// A batch's outputs as they come back from a device: whole, or only their best values until more is asked for.
#pragma once

#include <map>
#include <vector>

#include "backend/gpu/script.h"

namespace lodger::gpu {

class Outputs {
 public:
  Outputs(const Plan& plan, Tenancy& tenancy, const Allocation& arena, const Allocation& read_back);

  // The device has just run a script, and has written to `found_offset` if it was asked for the best.
  void Arrive(int32_t count, std::optional<size_t> found_offset);
  // Before either buffer is replaced.
  void Forget() noexcept { fetches_.clear(); }

  std::span<const float> Whole(int32_t index);
  std::span<const Candidate> Best(int32_t index) const;

 private:
  static constexpr size_t kMostFound = kFoundWords / 2 - 1;

  struct Row {
    bool whole = false;
    size_t found = 0;
    std::array<Candidate, kMostFound> best;
  };

  const lodger::Buffer& shape_;
  Tenancy& tenancy_;
  const Allocation& arena_;
  const Allocation& read_back_;
  bool all_whole_ = true;
  std::vector<Row> rows_;
  std::map<int32_t, Tenancy::Recording> fetches_;
};

}  // namespace lodger::gpu
