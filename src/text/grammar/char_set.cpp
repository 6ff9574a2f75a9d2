#include "text/grammar/char_set.h"

#include <algorithm>

namespace lodger::grammar {

CharSet::CharSet(std::vector<CharRange> ranges) {
  const auto add = [this](char32_t first, char32_t last) {
    if (first <= last) ranges_.push_back({first, last});
  };
  std::sort(ranges.begin(), ranges.end());
  for (size_t at = 0; at < ranges.size();) {
    CharRange joined = ranges[at];
    for (; at < ranges.size() && ranges[at].first <= joined.last + 1; ++at) {
      joined.last = std::max(joined.last, ranges[at].last);
    }
    add(joined.first, std::min<char32_t>(joined.last, 0xd7ff));
    add(std::max<char32_t>(joined.first, 0xe000), joined.last);
  }
}

CharSet CharSet::Of(std::string_view ascii) {
  std::vector<CharRange> ranges;
  for (const char32_t code : ascii) ranges.push_back({code, code});
  return CharSet(std::move(ranges));
}

CharSet CharSet::operator|(const CharSet& other) const {
  std::vector<CharRange> both = ranges_;
  both.insert(both.end(), other.ranges_.begin(), other.ranges_.end());
  return CharSet(std::move(both));
}

CharSet CharSet::operator~() const {
  std::vector<CharRange> gaps;
  char32_t next = 0;
  for (const CharRange& range : ranges_) {
    if (next < range.first) gaps.push_back({next, range.first - 1});
    next = range.last + 1;
  }
  if (next <= kLastCharacter) gaps.push_back({next, kLastCharacter});
  return CharSet(std::move(gaps));
}

bool CharSet::Contains(CharRange range) const {
  const auto found = std::ranges::lower_bound(ranges_, range.first, {}, &CharRange::last);
  return found != ranges_.end() && found->first <= range.first && range.last <= found->last;
}

}  // namespace lodger::grammar
