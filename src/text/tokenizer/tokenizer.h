// Text to ids and back, with the same ids as Hugging Face's `tokenizers`.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "formats/metadata.h"
#include "text/marked_text.h"
#include "text/tokenizer/framing.h"

namespace lodger {

struct SpecialTokens {
  std::optional<int32_t> bos;
  std::optional<int32_t> eos;
  std::optional<int32_t> unknown;
  std::optional<int32_t> padding;
  std::vector<int32_t> end;     // all that the tokenizer's own files mark as ending a reply, `eos` included
  bool add_bos = false;         // whether the model wants its input to begin with `bos`
  Framing single;               // of a text that is embedded, `bos` included
  std::optional<Framing> pair;  // of two texts, unless the files lay them out in a way that Framing cannot say

  void AddEnd(std::optional<int32_t> id) {
    if (id && std::find(end.begin(), end.end(), *id) == end.end()) end.push_back(*id);
  }
};

// Immutable, so threads may share one. It keeps no reference to what it was made from.
class Tokenizer {
 public:
  // An unknown model, pre-tokeniser or normaliser is refused by name with kUnsupported.
  static std::unique_ptr<Tokenizer> FromGguf(const Metadata& metadata);
  // From tokenizer.json, tokenizer_config.json and special_tokens_map.json; the last two may be null.
  static std::unique_ptr<Tokenizer> FromJson(const Json& tokenizer, const Json& config, const Json& special_tokens_map);
  virtual ~Tokenizer() = default;

  virtual int32_t size() const = 0;
  virtual const SpecialTokens& special() const = 0;
  virtual bool IsControl(int32_t id) const = 0;
  virtual std::string_view Spelling(int32_t id) const = 0;  // as the vocabulary writes it

  // Adds no BOS. Control tokens are matched only inside `trusted`; elsewhere their spellings are ordinary text.
  // Broken UTF-8 becomes byte tokens, or kInvalidArgument if the vocabulary has none for it.
  virtual std::vector<int32_t> Encode(std::string_view text, std::span<const ByteRange> trusted) const = 0;

  // The bytes that an id adds in the middle of a text; for a control token, its spelling (after a space, in WordPiece).
  // Empty for an id outside the vocabulary, since a model may have more logits than tokens.
  virtual std::string_view Piece(int32_t id) const = 0;
  // Whether decoding drops one space at the very start of a text, because encoding put it there.
  virtual bool strips_leading_space() const = 0;

  // The "tokenizer.*" keys that describe this tokenizer in a GGUF file, as an object.
  virtual Json ToGgufMetadata() const = 0;
};

}  // namespace lodger
