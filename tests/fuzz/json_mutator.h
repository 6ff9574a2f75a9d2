// Changes a JSON value so that it stays JSON, which a change to its bytes seldom does.
#pragma once

#include <cstdint>
#include <functional>
#include <random>
#include <span>
#include <string>

#include "base/json.h"

namespace lodger::fuzz {

class JsonMutator {
 public:
  using MutateText = std::string (*)(std::string text);

  // `words` become keys and strings, and must not be empty.
  JsonMutator(std::span<const std::string> words, MutateText mutate_text, uint32_t seed)
      : words_(words), mutate_text_(mutate_text), random_(seed) {}

  size_t Below(size_t count) { return random_() % count; }

  void Mutate(Json& root);
  // Copies a member or an item of `donor` into `root`, if possible to the same place.
  void Graft(const Json& donor, Json& root);
  // A value somewhere within `root`. Those near the top are likelier, so that a long list does not take every turn.
  Json& Somewhere(Json& root);
  int64_t NumberNear(int64_t number);

 private:
  Json* ChildOf(Json& value);
  Json Fresh(int depth);
  std::string Changed(std::string text);
  void MutateObject(Json::Object& members);
  void MutateArray(Json::Array& items);

  std::span<const std::string> words_;
  MutateText mutate_text_;
  std::mt19937 random_;
};

// Sizes must agree across a model's settings and shapes, so a change of one in all its places gets further.
void ReplaceNumber(Json& value, int64_t from, int64_t to);

}  // namespace lodger::fuzz
