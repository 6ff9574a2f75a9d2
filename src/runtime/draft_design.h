// A draft model, opened and checked against the model that it drafts for.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/blueprint.h"
#include "runtime/drafter.h"
#include "text/tokenizer/tokenizer.h"

namespace lodger {

struct LoadedDraft {
  DraftModel model;
  Placement placement;
};

// Its errors and warnings say that they are about the draft model.
class DraftDesign {
 public:
  // `options` name a draft. They, `model` and `tokenizer` are those of the model that checks its guesses.
  DraftDesign(const LoadOptions& options, const Blueprint& model, const Tokenizer& tokenizer, Progress& progress);

  // Of its own and the model's together.
  double ShareOfWeights(const Plan& model) const;
  // Its weights, its work and its state, which is one context for all replies together.
  uint64_t total_bytes() const;
  // `loaded` is null before the load.
  Json Describe(const Placement* loaded, Json::Array& warnings) const;
  // The result points into this design.
  LoadedDraft Load(Progress& progress) const;

 private:
  void Open(const LoadOptions& options, const Blueprint& model, const Tokenizer& tokenizer, Progress& progress);
  uint64_t weight_bytes() const { return MemoryNeedsOf(blueprint_->plan).weight_bytes; }
  uint64_t state_bytes() const;
  std::string About(std::string_view message) const;

  std::string path_;
  std::unique_ptr<ModelFiles> files_;
  std::unique_ptr<Blueprint> blueprint_;
};

}  // namespace lodger
