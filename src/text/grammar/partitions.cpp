#include "text/grammar/partitions.h"

namespace lodger::grammar {

Partition Partitions::Add(std::span<const Piece> pieces, size_t blocks, Budget& budget) {
  budget.Spend(4 * pieces.size() + 8);
  std::vector<uint32_t> words;
  words.reserve(3 * pieces.size() + 1);
  words.push_back(static_cast<uint32_t>(blocks));
  for (const Piece& piece : pieces) words.insert(words.end(), {piece.first, piece.last, piece.block});
  return {pieces_.Add(words).id, words[0]};
}

Partitions::Piece Partitions::Find(Partition partition, char32_t code) const {
  const Words words = pieces_[partition.id].subspan(1);
  const size_t at = FindRecord(words, 3, 1, code);
  if (at < words.size() && words[at] <= code) return {words[at], words[at + 1], words[at + 2]};
  return {at == 0 ? 0 : words[at - 2] + 1, at == words.size() ? UINT32_MAX : words[at] - 1, kNoBlock};
}

std::vector<Partitions::Piece> Partitions::PiecesOf(Partition partition) const {
  const Words words = pieces_[partition.id];
  std::vector<Piece> pieces;
  pieces.reserve(words.size() / 3);
  for (size_t at = 1; at < words.size(); at += 3) pieces.push_back({words[at], words[at + 1], words[at + 2]});
  return pieces;
}

const Partitions::Overlay& Partitions::Lay(std::span<const Partition> layers, Budget& budget) {
  std::vector<uint32_t> ids(layers.size());
  std::ranges::transform(layers, ids.begin(), &Partition::id);
  const auto [index, fresh] = layers_.Add(ids);
  if (!fresh) return overlays_[index];

  std::vector<Piece> all;
  std::vector<uint32_t> cuts;
  uint32_t first_block = 0;
  for (const Partition& layer : layers) {
    for (const Piece& piece : PiecesOf(layer)) {
      budget.Spend(8);
      all.push_back({piece.first, piece.last, first_block + piece.block});
      cuts.insert(cuts.end(), {piece.first, piece.last + 1});
    }
    first_block += layer.blocks;
  }
  SortUnique(cuts);
  std::vector<std::pair<uint32_t, uint32_t>> covers;  // the stretch after a cut, and a block that it lies in
  for (const Piece& piece : all) {
    for (auto cut = std::ranges::lower_bound(cuts, uint32_t{piece.first}); *cut <= piece.last; ++cut) {
      budget.Spend(8);
      covers.emplace_back(static_cast<uint32_t>(cut - cuts.begin()), piece.block);
    }
  }
  std::sort(covers.begin(), covers.end());

  Overlay overlay;
  Interner blocks;
  all.clear();
  for (size_t at = 0; at < covers.size();) {
    const uint32_t cut = covers[at].first;
    ids.clear();
    for (; at < covers.size() && covers[at].first == cut; ++at) ids.push_back(covers[at].second);
    const Interner::Added block = blocks.Add(ids);
    all.push_back({cuts[cut], cuts[cut + 1] - 1, block.id});
    if (!block.fresh) continue;
    overlay.sources.push_back(static_cast<uint32_t>(ids.size()));
    overlay.sources.insert(overlay.sources.end(), ids.begin(), ids.end());
  }
  overlay.partition = Add(all, blocks.size(), budget);
  return overlays_.emplace_back(std::move(overlay));
}

}  // namespace lodger::grammar
