#include "fuzz/target.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>

namespace lodger::fuzz {
namespace {

constexpr auto kTargets = std::to_array<Target>({
    {"gguf", UseModel, ".gguf"},
    {"safetensors", UseModel, ".safetensors"},
    {"config", UseModel, "config.json"},
    {"tokenizer", UseTokenizer},
    {"template", UseTemplate, ".jinja"},
    {"grammar", UseGrammar},
    {"request", UseRequest, "request.json"},
    {"conversation", UseConversation, "header.json", "model.gguf"},
    {"server", UseServer, "request.json", "models.json"},
    {"hub", UseHub},
});

}  // namespace

const Target& TargetNamed(std::string_view name) {
  const auto* found = std::ranges::find(kTargets, name, &Target::name);
  Require(found != kTargets.end(), Concat("the name of a target, not ", Quoted(name)));
  return *found;
}

void Require(bool holds, std::string_view what) {
  if (holds) return;
  std::fprintf(stderr, "Expected: %.*s\n", static_cast<int>(what.size()), what.data());
  std::abort();
}

}  // namespace lodger::fuzz
