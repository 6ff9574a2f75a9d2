// Drives the constraint engine without a model, for bench/constraints.py and tests/structured. Each line of input and
// of output is a JSON value. The first line is the vocabulary: each token's bytes in hexadecimal. Each later one has
//   "schema", "regex" or "grammar", and perhaps
//   "replays": lists of tokens to follow, with a mask before each token, and
//   "samples": how many texts to draw at random.
#include <chrono>
#include <iostream>
#include <random>

#include "text/grammar/builder.h"
#include "text/grammar/matcher.h"

namespace lodger::grammar {
namespace {

using Clock = std::chrono::steady_clock;

int64_t NanosecondsSince(Clock::time_point start) { return std::chrono::nanoseconds(Clock::now() - start).count(); }

std::shared_ptr<const TokenTrie> ReadVocabulary(const Json& tokens) {
  std::vector<std::string> pieces;
  for (const Json& token : tokens.AsArray("The vocabulary")) {
    const std::string& digits = token.AsString("A token");
    std::string& piece = pieces.emplace_back();
    for (size_t at = 0; at < digits.size(); at += 2)
      piece += static_cast<char>(std::stoi(digits.substr(at, 2), nullptr, 16));
  }
  std::vector<TokenTrie::Entry> entries;
  entries.reserve(pieces.size());
  for (const std::string& piece : pieces) entries.push_back({piece, piece.empty()});
  const auto start = Clock::now();
  auto trie = std::make_shared<const TokenTrie>(entries);
  std::cout << Json(Json::Object{{"trie_ns", NanosecondsSince(start)}, {"bytes", trie->bytes()}}).Dump() << '\n';
  return trie;
}

Rule RootOf(Builder& builder, const Json& request) {
  if (const Json* schema = request.Find("schema")) return builder.Value(Schema(*schema, "schema"));
  if (const Json* regex = request.Find("regex")) return builder.Regex(regex->AsString("regex"));
  return builder.Gbnf(request.Find("grammar")->AsString("grammar"));
}

Json Replay(const std::shared_ptr<const Grammar>& grammar, const Json::Array& tokens) {
  Json::Array times;
  auto start = Clock::now();
  Matcher matcher(grammar);
  bool matches = true;
  for (size_t at = 0; at < tokens.size() && matches; ++at) {
    const auto token = static_cast<int32_t>(tokens[at].AsInteger("A token"));
    matches = HasBit(matcher.Mask(), token);
    if (matches) matcher.Advance(token);
    times.emplace_back(NanosecondsSince(start));
    if (!matches && matcher.Allows(token)) Fail(ErrorCode::kInternal, "The mask lacks an allowed token.");
    start = Clock::now();
  }
  return Json::Object{{"matches", matches && matcher.CanEnd()}, {"token_ns", std::move(times)}};
}

// Null if it does not end in time. Tokens that close something grow likelier, so that most texts do.
Json Sample(const std::shared_ptr<const Grammar>& grammar, std::mt19937& random) {
  constexpr uint32_t kMaxTokens = 600;
  const TokenTrie& trie = grammar->trie();
  Matcher matcher(grammar);
  std::string text;
  std::vector<int32_t> allowed;
  std::vector<int32_t> closing;
  for (uint32_t count = 0; count < kMaxTokens; ++count) {
    if (matcher.MustEnd() || (matcher.CanEnd() && random() % 6 == 0)) return text;
    const std::span<const uint32_t> mask = matcher.Mask();
    allowed.clear();
    closing.clear();
    for (int32_t id = 0; id < trie.size(); ++id) {
      if (!HasBit(mask, id)) continue;
      allowed.push_back(id);
      if (std::string_view("\"]}@").find(trie.Piece(id)[0]) != std::string_view::npos) closing.push_back(id);
    }
    if (allowed.empty()) Fail(ErrorCode::kInternal, "A dead end after ", Quoted(text), ".");
    const std::vector<int32_t>& pool = !closing.empty() && random() % 400 < 40 + count ? closing : allowed;
    const int32_t token = pool[random() % pool.size()];
    matcher.Advance(token);
    text += trie.Piece(token);
  }
  return {};
}

Json Answer(const std::shared_ptr<const TokenTrie>& trie, const std::string& line) {
  const auto start = Clock::now();
  const Json request = Json::Parse(line, "A request");
  Builder builder(trie);
  const Rule root = RootOf(builder, request);
  const std::shared_ptr<const Grammar> grammar = std::move(builder).Build(root);
  const int64_t compile_ns = NanosecondsSince(start);
  Json::Array replays;
  if (const Json* lists = request.Find("replays")) {
    for (const Json& tokens : lists->AsArray("replays")) replays.push_back(Replay(grammar, tokens.AsArray("A replay")));
  }
  const Json* count = request.Find("samples");
  Json::Array samples(count != nullptr ? static_cast<size_t>(count->AsInteger("samples")) : 0);
  std::mt19937 random(static_cast<uint32_t>(line.size()));
  for (Json& sample : samples) sample = Sample(grammar, random);
  return Json::Object{{"compile_ns", compile_ns}, {"replays", std::move(replays)}, {"samples", std::move(samples)}};
}

void Serve() {
  std::string line;
  std::getline(std::cin, line);
  const auto trie = ReadVocabulary(Json::Parse(line, "The vocabulary"));
  while (std::getline(std::cin, line)) {
    Json answer;
    try {
      answer = Answer(trie, line);
    } catch (const Error& error) {
      answer = Json::Object{{"error", error.what()}, {"code", static_cast<int32_t>(error.code())}};
    }
    std::cout << answer.Dump() << '\n';
  }
}

}  // namespace
}  // namespace lodger::grammar

int main() {
  std::ios::sync_with_stdio(false);
  lodger::grammar::Serve();
}
