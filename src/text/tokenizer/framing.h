// The tokens that a model wants around a whole input: BERT's [CLS] and [SEP], or the EOS that a pooled decoder reads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace lodger {

struct FramedText {
  std::vector<int32_t> ids;
  size_t second_segment = 0;  // the index of the first id whose token type is 1, or ids.size()
};

struct Framing {
  std::vector<int32_t> before;
  std::vector<int32_t> between;  // the two texts of a pair
  std::vector<int32_t> after;
  // How many of `between` still have token type 0. Without a value, all of the input has.
  std::optional<size_t> first_segment_takes;

  // How many ids it adds.
  size_t size() const { return before.size() + between.size() + after.size(); }

  FramedText Apply(std::span<const int32_t> first, std::span<const int32_t> second = {}) const;

  bool operator==(const Framing&) const = default;
};

// [CLS] first [SEP] second [SEP], with token type 1 from the second text on.
Framing BertPair(int32_t start, int32_t separator);

}  // namespace lodger
