#include "graph/graph.h"

#include "base/exact_math.h"

namespace lodger {

void RopeSpec::Turns(int32_t position, bool is_long, float* turns) const {
  const std::vector<float>& speeds = is_long && !long_frequencies.empty() ? long_frequencies : frequencies;
  for (size_t i = 0; i < speeds.size(); ++i) {
    // The angle is rounded to a float first, as it was in training.
    const exact::SineCosine turn = exact::SinCos(static_cast<float>(position) * speeds[i]);
    turns[i] = static_cast<float>(turn.cosine) * magnitude;
    turns[speeds.size() + i] = static_cast<float>(turn.sine) * magnitude;
  }
}

}  // namespace lodger
