#include "runtime/draft_design.h"

#include <algorithm>

#include "base/utf8.h"
#include "runtime/model_text.h"

namespace lodger {
namespace {

// Models of one family may differ in their padding, and in what they call their reserved control tokens.
void RequireSameVocabulary(const Tokenizer& draft, const Tokenizer& model) {
  for (int32_t id = 0; id < std::max(draft.size(), model.size()); ++id) {
    const auto is_text = [&](const Tokenizer& of) { return !of.Piece(id).empty() && !of.IsControl(id); };
    if (draft.Piece(id) == model.Piece(id) || (!is_text(draft) && !is_text(model))) continue;
    const auto shown = [&](const Tokenizer& of) {
      return of.Piece(id).empty() ? std::string("unused") : Quoted(RepairUtf8(of.Piece(id)));
    };
    Fail(ErrorCode::kInvalidArgument, "Its vocabulary is not the model's: token ", id, " is ", shown(draft),
         " among its ", Grouped(draft.size()), ", and ", shown(model), " among the model's ", Grouped(model.size()),
         ". Use a smaller model of the same family, or leave \"draft\" out.");
  }
}

bool IsUnquantised(const ModelFiles& files) {
  const Checkpoint checkpoint = files.ReadCheckpoint();
  return std::ranges::all_of(checkpoint.tensors,
                             [](const auto& named) { return FormatOf(named.second.stored_type).is_float(); });
}

}  // namespace

DraftDesign::DraftDesign(const LoadOptions& options, const Blueprint& model, const Tokenizer& tokenizer,
                         Progress& progress)
    : path_(options.draft.value_or("")) {
  model.RequireTask(Task::kGenerate, "use a \"draft\"");
  try {
    Open(options, model, tokenizer, progress);
  } catch (const Error& error) {
    throw Error(error.code(), About(error.what()));
  }
}

void DraftDesign::Open(const LoadOptions& options, const Blueprint& model, const Tokenizer& tokenizer,
                       Progress& progress) {
  files_ = ModelFiles::Open(path_);
  RequireSameVocabulary(*ReadTokenizer(*files_), tokenizer);
  LoadOptions own{.device = model.placement.ForCompanion(),
                  .context = model.state_budget.longest(),
                  .kv = options.kv,
                  .available_memory = options.available_memory,
                  .is_draft = true};
  own.recipe = options.draft_recipe;
  if (own.recipe == nullptr && options.recipe != nullptr && IsUnquantised(*files_)) own.recipe = options.recipe;
  blueprint_ = std::make_unique<Blueprint>(*files_, own, progress);
  blueprint_->RequireTask(Task::kGenerate, "draft");
}

std::string DraftDesign::About(std::string_view message) const {
  return Concat("In the draft model, ", path_, ": ", message);
}

uint64_t DraftDesign::state_bytes() const {
  return StateBudget(blueprint_->plan).BytesFor(blueprint_->plan.options.context);
}

double DraftDesign::ShareOfWeights(const Plan& model) const {
  return static_cast<double>(weight_bytes()) / static_cast<double>(weight_bytes() + MemoryNeedsOf(model).weight_bytes);
}

uint64_t DraftDesign::total_bytes() const {
  return weight_bytes() + MemoryNeedsOf(blueprint_->plan).work_bytes + state_bytes();
}

Json DraftDesign::Describe(const Placement* loaded, Json::Array& warnings) const {
  const Placement& placement = loaded != nullptr ? *loaded : blueprint_->placement;
  for (const std::string& warning : placement.warnings()) warnings.emplace_back(About(warning));
  for (const std::string& warning : blueprint_->warnings) warnings.emplace_back(About(warning));
  return Json::Object{{"path", path_},
                      {"architecture", blueprint_->checkpoint.architecture},
                      {"device", placement.DeviceName()},
                      {"weight_bytes", weight_bytes()}};
}

LoadedDraft DraftDesign::Load(Progress& progress) const {
  try {
    Compiled compiled = blueprint_->Compile(progress);
    return {{&blueprint_->plan, std::move(compiled.executable), state_bytes()}, std::move(compiled.placement)};
  } catch (const Error& error) {
    throw Error(error.code(), About(error.what()));
  }
}

}  // namespace lodger
