#include "server/block_writer.h"

#include <algorithm>

namespace lodger::app::server {

// A whole response has at most one block of reasoning and one of text, so it does not depend on how events were cut.
std::string BlockWriter::Put(const Block& piece) {
  auto block =
      std::find_if(blocks_.rbegin(), blocks_.rend(), [&](const Block& other) { return other.kind == piece.kind; });
  std::string out;
  if (block == blocks_.rend() || !piece.name.empty() || (stream_ && block != blocks_.rbegin())) {
    if (stream_ && !blocks_.empty()) out += Close(false);
    const auto place = stream_ ? blocks_.end() : std::find_if(blocks_.begin(), blocks_.end(), [&](const Block& other) {
      return other.kind > piece.kind;
    });
    const auto added = blocks_.insert(place, {piece.kind, "", piece.call_id, piece.name, {}});
    block = std::make_reverse_iterator(added + 1);
    if (stream_) out += Open();
  }
  block->text += piece.text;
  block->logprobs.insert(block->logprobs.end(), piece.logprobs.begin(), piece.logprobs.end());
  return stream_ && !(piece.text.empty() && piece.logprobs.empty()) ? out + Append(piece) : out;
}

std::string BlockWriter::Add(const Delta& delta) {
  using enum Block::Kind;
  tally_ = delta.tally;
  std::string out = stream_ && !std::exchange(begun_, true) ? Begin() : "";
  held_logprobs_.insert(held_logprobs_.end(), delta.logprobs.begin(), delta.logprobs.end());
  // An event may end one call, bring text and begin another.
  auto call = delta.calls.begin();
  for (; call != delta.calls.end() && call->name.empty(); ++call) out += Put({kCall, call->arguments});
  if (!delta.reasoning.empty()) out += Put({kReasoning, delta.reasoning});
  const bool ends_in_text =
      tally_.finished() && delta.calls.empty() && (blocks_.empty() || blocks_.back().kind == kText);
  if (!delta.text.empty() || ends_in_text) out += Put({kText, delta.text, "", "", std::exchange(held_logprobs_, {})});
  for (; call != delta.calls.end(); ++call) out += Put({kCall, call->arguments, call->id, call->name});
  return out;
}

std::string BlockWriter::Finish(const Tally& /*total*/) {
  // An event does not say which of its tokens were text, so only the logprobs of all of them are the same every time.
  const auto text = std::ranges::find(blocks_.rbegin(), blocks_.rend(), Block::Kind::kText, &Block::kind);
  if (text != blocks_.rend()) text->logprobs.insert(text->logprobs.end(), held_logprobs_.begin(), held_logprobs_.end());
  if (!stream_) return Whole();
  const std::string out = Close(true);
  return out + End();
}

}  // namespace lodger::app::server
