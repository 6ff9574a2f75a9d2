#include "text/tokenizer/framing.h"

namespace lodger {

FramedText Framing::Apply(std::span<const int32_t> first, std::span<const int32_t> second) const {
  using Ids = std::span<const int32_t>;
  FramedText text;
  text.ids.reserve(size() + first.size() + second.size());
  for (const Ids part : {Ids(before), first, Ids(between), second, Ids(after)}) {
    text.ids.insert(text.ids.end(), part.begin(), part.end());
  }
  text.second_segment = first_segment_takes ? before.size() + first.size() + *first_segment_takes : text.ids.size();
  return text;
}

Framing BertPair(int32_t start, int32_t separator) {
  return {.before = {start}, .between = {separator}, .after = {separator}, .first_segment_takes = 1};
}

}  // namespace lodger
