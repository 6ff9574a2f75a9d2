// Shorthand for the tests of tokenizers.
#pragma once

#include <random>

#include "formats/model_files.h"
#include "support/gguf_builder.h"
#include "support/testing.h"
#include "text/tokenizer/tokenizer.h"

namespace lodger {

using Ids = std::vector<int32_t>;
using Strings = std::vector<std::string>;
using testing::GgufBuilder;

inline std::unique_ptr<Tokenizer> Load(GgufBuilder file, std::string_view architecture = "llama") {
  const testing::ScratchFolder folder;
  file.Set("general.architecture", architecture);
  return Tokenizer::FromGguf(*ModelFiles::Open(folder.Write("vocabulary.gguf", file.Bytes()))->metadata());
}

inline Json Merged(Json object, const Json& changes) {
  for (const auto& [key, value] : changes.AsObject("changes")) object.Set(key, value);
  return object;
}

inline std::unique_ptr<Tokenizer> ThroughGguf(const Tokenizer& tokenizer, std::string_view architecture = "llama") {
  GgufBuilder file;
  const Json keys = tokenizer.ToGgufMetadata();
  for (const auto& [key, value] : keys.AsObject("keys")) {
    if (value.is_bool()) file.Set(key, value.AsBool(key));
    if (value.is_integer()) file.Set(key, value.AsInteger(key));
    if (value.is_string()) file.Set(key, value.AsString(key));
    if (!value.is_array()) continue;
    Strings strings;
    std::vector<int64_t> integers;
    std::vector<float> reals;
    for (const Json& item : value.AsArray(key)) {
      if (item.is_string()) strings.push_back(item.AsString(key));
      if (item.is_integer()) integers.push_back(item.AsInteger(key));
      if (item.is_real()) reals.push_back(static_cast<float>(item.AsNumber(key)));
    }
    if (!strings.empty()) file.Set(key, strings);
    if (!integers.empty()) file.Set(key, integers);
    if (!reals.empty()) file.Set(key, reals);
  }
  return Load(file, architecture);
}

inline Ids Encode(const Tokenizer& tokenizer, std::string_view text, const std::vector<ByteRange>& trusted = {}) {
  return tokenizer.Encode(text, trusted);
}

inline std::string Decode(const Tokenizer& tokenizer, const Ids& ids) {
  std::string text;
  for (const int32_t id : ids) text += tokenizer.Piece(id);
  return text.substr(tokenizer.strips_leading_space() && text.starts_with(' ') ? 1 : 0);
}

inline std::string RandomText(std::mt19937& random, const Strings& parts) {
  std::string text;
  for (size_t count = random() % 16; count > 0; --count) text += parts[random() % parts.size()];
  return text;
}

}  // namespace lodger
