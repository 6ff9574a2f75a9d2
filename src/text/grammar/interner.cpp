#include "text/grammar/interner.h"

namespace lodger::grammar {

Interner::Added Interner::Add(Words words) {
  uint64_t mixed = words.size();
  for (const uint32_t word : words) mixed = ((mixed ^ (mixed >> 29)) + word) * 0x9e3779b97f4a7c15;
  const auto hash = static_cast<uint32_t>(mixed >> 32);
  const size_t last = slots_.size() - 1;
  size_t at = hash & last;
  for (; slots_[at].id_after != 0; at = (at + 1) & last) {
    const uint32_t id = slots_[at].id_after - 1;
    if (slots_[at].hash == hash && std::ranges::equal((*this)[id], words)) return {id, false};
  }
  words_.insert(words_.end(), words.begin(), words.end());
  starts_.push_back(static_cast<uint32_t>(words_.size()));
  slots_[at] = {hash, size()};
  if (size() > slots_.size() / 2) Grow();
  return {size() - 1, true};
}

void Interner::Clear() {
  words_.clear();
  starts_.resize(1);
  slots_.assign(kFirstSlots, {});
}

void Interner::Grow() {
  std::vector<Slot> larger(2 * slots_.size());
  const size_t last = larger.size() - 1;
  for (const Slot& slot : slots_) {
    if (slot.id_after == 0) continue;
    size_t at = slot.hash & last;
    while (larger[at].id_after != 0) at = (at + 1) & last;
    larger[at] = slot;
  }
  slots_ = std::move(larger);
}

}  // namespace lodger::grammar
