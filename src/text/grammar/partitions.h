// Divisions of the characters into blocks. The states of an expression mostly share a few, so a class of hundreds of
// ranges costs a state no more than one of a single range.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "text/grammar/budget.h"
#include "text/grammar/interner.h"

namespace lodger::grammar {

struct Partition {
  uint32_t id = UINT32_MAX;
  uint32_t blocks = 0;
};

class Partitions {
 public:
  static constexpr uint32_t kNoBlock = UINT32_MAX;

  struct Piece {
    char32_t first;
    char32_t last;
    uint32_t block;
  };

  // Several partitions laid over each other. Their blocks are numbered on, from one to the next.
  struct Overlay {
    Partition partition;
    std::vector<uint32_t> sources;  // for each block: a count, and then that many blocks that it lies in
  };

  // `pieces` are sorted and disjoint. Characters that they leave out are in no block.
  Partition Add(std::span<const Piece> pieces, size_t blocks, Budget& budget);
  // The piece or the gap that holds `code`.
  Piece Find(Partition partition, char32_t code) const;
  std::vector<Piece> PiecesOf(Partition partition) const;
  // Valid until the next call.
  const Overlay& Lay(std::span<const Partition> layers, Budget& budget);

  size_t bytes() const { return pieces_.bytes() + 2 * layers_.bytes() + overlays_.size() * sizeof(Overlay); }

 private:
  Interner pieces_;  // the number of blocks, then three words for each piece
  Interner layers_;
  std::vector<Overlay> overlays_;  // for each of `layers_`
};

}  // namespace lodger::grammar
