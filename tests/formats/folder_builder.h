// Makes Hugging Face folders for tests.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "support/gguf_builder.h"
#include "support/testing.h"

namespace lodger::testing {

inline Json J(std::string_view text) { return Json::Parse(text, "the test"); }

// 0, 1, 2, ...
inline std::vector<float> Counting(size_t count) {
  std::vector<float> values(count);
  for (size_t i = 0; i < count; ++i) values[i] = static_cast<float>(i);
  return values;
}

using Shapes = std::map<std::string, std::vector<int64_t>>;

// Each tensor counts up from 0, in four bytes a weight.
inline std::string SafetensorsBytes(const Shapes& shapes, std::string_view dtype = "F32") {
  Json header = J(R"({"__metadata__": {"format": "pt"}})");
  std::string data;
  for (const auto& [name, shape] : shapes) {
    size_t count = 1;
    for (const int64_t size : shape) count *= size;
    Json entry;
    entry.Set("dtype", dtype);
    entry.Set("shape", Json::Array(shape.begin(), shape.end()));
    entry.Set("data_offsets", Json::Array{data.size(), data.size() + count * sizeof(float)});
    header.Set(name, entry);
    data += BytesOfEach(Counting(count));
  }
  return BytesOf(header.Dump()) + data;
}

// Part of a Llama with two heads of four features: enough for the readers, which do not look for missing tensors.
inline Shapes SomeLlamaTensors() {
  return {{"model.embed_tokens.weight", {6, 8}},
          {"model.layers.0.self_attn.q_proj.weight", {8, 8}},
          {"model.layers.0.self_attn.q_proj.bias", {8}},
          {"model.layers.0.self_attn.v_proj.weight", {8, 8}},
          {"model.norm.weight", {8}},
          {"lm_head.weight", {6, 8}}};
}

// The members of the JSON object `changes` are added to config.json.
inline void WriteLlamaFolder(const ScratchFolder& folder, std::string_view changes = "{}",
                             const Shapes& tensors = SomeLlamaTensors()) {
  Json config = J(R"({"model_type": "llama", "hidden_size": 8, "intermediate_size": 16, "num_hidden_layers": 1,
                      "num_attention_heads": 2, "vocab_size": 6})");
  const Json more = J(changes);
  for (const auto& [key, value] : more.AsObject("changes")) config.Set(key, value);
  folder.Write("config.json", config.Dump());
  if (!tensors.empty()) folder.Write("model.safetensors", SafetensorsBytes(tensors));
}

// Passes if `actual` is an object with just the members of the JSON text `expected`, in any order.
inline ::testing::AssertionResult HasMembers(const Json& actual, std::string_view expected) {
  const Json wanted = J(expected);
  bool same = actual.is_object() && actual.AsObject("").size() == wanted.AsObject("").size();
  for (const auto& [key, value] : wanted.AsObject("")) {
    same = same && actual.Find(key) != nullptr && *actual.Find(key) == value;
  }
  return same ? ::testing::AssertionSuccess() : ::testing::AssertionFailure() << actual.Dump();
}

}  // namespace lodger::testing
