// Numbers lists of words, so that equal lists have equal numbers.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

namespace lodger::grammar {

using Words = std::span<const uint32_t>;

class Interner {
 public:
  struct Added {
    uint32_t id;  // they count up from 0
    bool fresh;
  };

  // `words` must not lie in this interner.
  Added Add(Words words);
  void Clear();

  // Valid until the next Add.
  Words operator[](uint32_t id) const { return {words_.data() + starts_[id], words_.data() + starts_[id + 1]}; }
  uint32_t size() const { return static_cast<uint32_t>(starts_.size() - 1); }
  size_t bytes() const { return (words_.size() + starts_.size() + 2 * slots_.size()) * sizeof(uint32_t); }

 private:
  static constexpr size_t kFirstSlots = 64;

  struct Slot {
    uint32_t hash = 0;
    uint32_t id_after = 0;  // 0 in a free slot
  };

  void Grow();

  std::vector<uint32_t> words_;
  std::vector<uint32_t> starts_ = {0};
  std::vector<Slot> slots_ = std::vector<Slot>(kFirstSlots);
};

// Among sorted records of `width` words, the offset of the first whose word at `field` is not below `key`.
inline size_t FindRecord(Words words, size_t width, size_t field, uint32_t key) {
  size_t low = 0;
  for (size_t high = words.size() / width; low < high;) {
    const size_t middle = (low + high) / 2;
    if (words[middle * width + field] < key) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low * width;
}

template <class T>
void SortUnique(std::vector<T>& values) {
  std::sort(values.begin(), values.end());
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

}  // namespace lodger::grammar
