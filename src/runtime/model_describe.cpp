// The calls of ModelParts that describe a model.

#include "backend/joined.h"
#include "base/option_reader.h"
#include "runtime/model_parts.h"
#include "runtime/model_text.h"

namespace lodger {
namespace {

void DescribeTask(const TaskSettings& task, int32_t dimensions, Json& description) {
  description.Set("task", NameOf(task.task));
  if (task.task == Task::kGenerate) return;
  description.Set("prompts", Json::Object(task.prompts.begin(), task.prompts.end()));
  description.Set("default_prompt_name", task.default_prompt.empty() ? Json() : Json(task.default_prompt));
  if (task.task == Task::kRerank) return;
  description.Set("dimensions", dimensions);
  description.Set("pooling", NameOf(task.pooling));
  description.Set("normalize", task.normalize);
}

}  // namespace

Json ModelParts::DescribeActivity() {
  Loaded* loaded = ready();
  const Activity activity = loaded != nullptr ? loaded->engine.activity() : Activity();
  return Json::Object{{"running", activity.running},
                      {"waiting", activity.waiting},
                      {"state_bytes", activity.state_bytes},
                      {"state_limit_bytes", activity.state_limit_bytes},
                      {"recomputed_tokens", activity.recomputed_tokens}};
}

Json ModelParts::DescribeBackend(const Loaded& loaded, Json::Array& warnings) {
  Json description = loaded.placement.DescribeBackend();
  MergeFacts(loaded.description, description, warnings);
  return description;
}

void ModelParts::DescribeRunning(bool with_plan, Json& description, Json::Array& warnings) {
  const Blueprint& design = blueprint();
  DescribeTask(design.task, design.plan.output_size(), description);
  description.Set("context", design.plan.options.context);
  description.Set("trained_context", design.trained_context);
  description.Set("vocabulary", design.plan.vocabulary);
  warnings.insert(warnings.end(), design.warnings.begin(), design.warnings.end());
  description.Set("lora", adapters().Describe(warnings));
  const Loaded* loaded = ready();
  const Placement& placement = loaded != nullptr ? loaded->placement : design.placement;
  warnings.insert(warnings.end(), placement.warnings().begin(), placement.warnings().end());
  description.Set("backend", loaded != nullptr ? DescribeBackend(*loaded, warnings) : placement.DescribeBackend());
  const DraftDesign* draft = draft_design();
  description.Set("speculate", options_.speculates ? "auto" : "off");
  description.Set("draft", draft != nullptr
                               ? draft->Describe(loaded != nullptr ? &loaded->draft_placement : nullptr, warnings)
                               : Json());
  description.Set("memory", placement.DescribeMemory(design.plan, extras()));
  if (with_plan) description.Set("plan", placement.DescribeSteps(design.plan));

  const SamplingDefaults defaults = SamplingDefaults::Of(generation_config());
  if (design.task.task == Task::kGenerate) {
    warnings.insert(warnings.end(), defaults.warnings.begin(), defaults.warnings.end());
  }
  description.Set("defaults", defaults.Describe());
  const SpecialTokens& special = tokenizer().special();
  description.Set("add_bos", special.add_bos && special.bos);
  const std::vector<int32_t> end_tokens = EndTokensOf(generation_config(), tokenizer());
  description.Set("end_tokens", Json::Array(end_tokens.begin(), end_tokens.end()));
}

Json ModelParts::Describe(const Json& options) {
  OptionReader reader(options, "The description's options");
  const bool with_plan = reader.Bool("plan").value_or(false);
  const bool brief = reader.Bool("brief").value_or(false);
  const bool activity = reader.Bool("activity").value_or(false);
  reader.RefuseOthers();
  if (activity && with_plan) {
    Fail(ErrorCode::kInvalidArgument, "\"activity\" gives nothing else. Ask for \"plan\" in a call of its own.");
  }
  if (activity) return DescribeActivity();

  Json description = files_->Describe();
  if (brief) {
    Json kept = Json::Object();
    for (const auto& [key, value] : description.AsObject("")) {
      if (key != "metadata" && key != "tensors") kept.Set(key, value);
    }
    description = std::move(kept);
  }
  Json::Array warnings;
  Json problem;
  description.Set("has_chat_template", false);
  try {
    description.Set("has_chat_template", !files_->ChatTemplates().empty());
  } catch (const Error& error) {
    warnings.emplace_back(error.what());
  }
  try {
    DescribeRunning(with_plan, description, warnings);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kOutOfMemory) throw;
    problem = error.what();
  }
  description.Set("runnable", problem.is_null());
  description.Set("problem", std::move(problem));
  description.Set("warnings", std::move(warnings));
  return description;
}

}  // namespace lodger
