#include "text/grammar/matcher.h"

namespace lodger::grammar {
namespace {

constexpr size_t kStatesToKeep = 8192;
constexpr size_t kMasksToKeep = 32;
constexpr size_t kNodesWorthKeeping = 1024;  // a shorter walk is cheaper than the memory for its mask
// Looking ahead is optional, so it ends long before a limit could fail the reply for text that it may never have.
constexpr size_t kStepsToLookAhead = Budget::kStepsForToken / 16;

}  // namespace

Matcher::Matcher(std::shared_ptr<const Grammar> grammar)
    : grammar_(std::move(grammar)), automaton_(std::make_unique<Automaton>(*grammar_)), state_(automaton_->Start()) {}

void Matcher::StartCall() {
  automaton_->budget().StartToken();
  if (automaton_->size() > kStatesToKeep && automaton_->IsBetweenCharacters(state_)) {
    state_ = automaton_->KeepOnly(state_);
    for (KeptMask& kept : kept_) kept.state = kUnknownState;
  }
  if (automaton_->bytes() > kMaxBytes) {
    Fail(ErrorCode::kLimit, "Following the constraint takes more than ", kMaxBytes >> 20,
         " MiB. Rewrite it so that a text can match in fewer ways.");
  }
}

State Matcher::After(int32_t token) {
  StartCall();
  return After(state_, token);
}

State Matcher::After(State state, int32_t token) {
  const TokenTrie& trie = grammar_->trie();
  if (trie.IsControl(token) && automaton_->IsBetweenCharacters(state)) {
    return automaton_->Read(state, kFirstToken + token).to;
  }
  if (!trie.IsText(token)) return kDeadState;
  for (const char byte : trie.Piece(token)) state = automaton_->Next(state, static_cast<uint8_t>(byte));
  return state;
}

void Matcher::Advance(int32_t token) {
  const State next = After(token);
  if (next == kDeadState) Fail(ErrorCode::kInternal, "The constraint does not allow token ", token, " here.");
  state_ = next;
}

size_t Matcher::CountAllowed(std::span<const int32_t> tokens) {
  StartCall();
  State state = state_;
  size_t spent = 0;
  for (size_t count = 0; count < tokens.size(); ++count) {
    if (spent > kStepsToLookAhead) return count;
    automaton_->budget().StartToken();
    state = After(state, tokens[count]);
    if (state == kDeadState) return count;
    spent += automaton_->budget().spent_on_token();
  }
  return tokens.size();
}

std::string Matcher::Forced(size_t most) {
  StartCall();
  std::string bytes;
  size_t spent = 0;
  for (State state = state_; bytes.size() < most && spent <= kStepsToLookAhead && !automaton_->CanEnd(state);) {
    automaton_->budget().StartToken();
    std::optional<uint8_t> only;
    for (uint32_t byte = 0; byte <= UINT8_MAX; ++byte) {
      if (automaton_->Next(state, static_cast<uint8_t>(byte)) == kDeadState) continue;
      if (only) return bytes;
      only = static_cast<uint8_t>(byte);
    }
    if (!only) break;
    bytes += static_cast<char>(*only);
    state = automaton_->Next(state, *only);
    spent += automaton_->budget().spent_on_token();
  }
  return bytes;
}

std::span<const uint32_t> Matcher::Mask() {
  StartCall();
  const size_t words = grammar_->trie().mask_words();
  const State state = automaton_->IsBetweenCharacters(state_) ? automaton_->WithinToken(state_) : state_;
  auto kept = std::ranges::find(kept_, state, &KeptMask::state);
  if (kept == kept_.end()) {
    if (Compute(state) < kNodesWorthKeeping) return {mask_.data(), words};
    if (kept_.size() < kMasksToKeep) kept_.emplace_back();
    kept = std::ranges::min_element(kept_, {}, &KeptMask::last_use);
    kept->state = state;
    kept->words.swap(mask_);
  }
  kept->last_use = ++clock_;
  return {kept->words.data(), words};
}

// Fills `mask_`, and returns how many nodes that took.
size_t Matcher::Compute(State state) {
  const TokenTrie& trie = grammar_->trie();
  const bool between = automaton_->IsBetweenCharacters(state);
  const std::optional<uint32_t> plain = between ? automaton_->PlainReach(state) : std::nullopt;
  mask_.resize(trie.mask_words() + 1);
  if (plain) {
    trie.WritePlain(*plain, mask_);
  } else {
    std::ranges::fill(mask_, 0);
  }
  const size_t visited = Walk(plain ? trie.not_plain() : trie.all(), state);
  const auto no_token = static_cast<uint32_t>(trie.size());
  mask_[no_token / 32] &= ~(uint32_t{1} << (no_token % 32));
  for (const auto& [twin, original] : trie.twins()) {
    if (HasBit(mask_, original)) SetBit(mask_, twin);
  }
  for (uint32_t id = 0; between && id < no_token;) {
    const Automaton::Edge edge = automaton_->Read(state, kFirstToken + id);
    const uint32_t end = std::min<uint32_t>(edge.last - kFirstToken + 1, no_token);
    for (; edge.to != kDeadState && id < end; ++id) SetBit(mask_, id);
    id = end;
  }
  return visited;
}

size_t Matcher::Walk(std::span<const TokenTrie::Node> nodes, State state) {
  std::array<State, TokenTrie::kMaxTokenBytes + 1> path;  // the state before each byte
  path[0] = state;
  const State* table = automaton_->table();
  const std::span<uint32_t> mask = mask_;
  size_t visited = 0;
  for (size_t at = 0; at < nodes.size(); ++visited) {
    const TokenTrie::Node node = nodes[at];
    State next = table[size_t{path[node.depth]} * 256 + node.byte];
    if (next == kUnknownState) [[unlikely]] {
      next = automaton_->Next(path[node.depth], node.byte);
      table = automaton_->table();
    }
    if (next == kDeadState) {
      at += node.size;
      continue;
    }
    SetBit(mask, node.token);
    path[node.depth + 1] = next;
    ++at;
  }
  return visited;
}

}  // namespace lodger::grammar
