#include "backend/gpu/script.h"

#include <algorithm>

namespace lodger::gpu {

void ScriptWriter::BeginStep(size_t index, bool outputs_only) {
  if (size_.timed && !script_.segments.back().commands.empty()) script_.segments.emplace_back();
  script_.segments.back().step = index;
  outputs_only_ = outputs_only ? kOutputsOnly : 0;
  UseArenaUpTo(kPlanAt + plan_.arena_floats);
}

uint ScriptWriter::Scratch(uint64_t words) {
  const uint64_t place = next_scratch_;
  UseArenaUpTo(place + RoundUp<uint64_t>(words, kRowAlignment));
  return place;
}

void ScriptWriter::UseArenaUpTo(uint64_t end) {
  if (end * kWordBytes > BufferLimitOf(info_)) {
    Fail(ErrorCode::kUnsupported, "The model needs over ", Grouped(BufferLimitOf(info_)),
         " bytes of working memory, and no buffer of ", info_.name, " can be so large. A shorter context may help.");
  }
  next_scratch_ = end;
  script_.arena_words = std::max(script_.arena_words, end);
}

NormSpec ScriptWriter::SpecOf(const Norm& norm) const {
  if (norm.size == 0) return {};
  return {norm.centred ? kCentred : kRms, layout_.ConstantAt(norm.weight), layout_.ConstantAt(norm.bias), norm.epsilon};
}

void ScriptWriter::Add(const Launch& launch, double work) {
  if (std::ranges::max(launch.groups) > UINT16_MAX) {
    Fail(ErrorCode::kUnsupported, "A step of the model is too large for a GPU to launch.");
  }
  // A single token is always one submission: it is as quick as the GPU's memory.
  if (size_.rows > 1 && segment_work_ > 0 && segment_work_ + work > SegmentWork()) {
    const size_t step = script_.segments.back().step;
    if (!script_.segments.back().commands.empty()) script_.segments.push_back({{}, step});
    segment_work_ = 0;
  }
  segment_work_ += work;
  script_.segments.back().commands.emplace_back(launch);
}

}  // namespace lodger::gpu
