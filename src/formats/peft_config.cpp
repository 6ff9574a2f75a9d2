#include "formats/peft_config.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "formats/diagnosis.h"

namespace lodger {
namespace {

constexpr double kPeftDefault = 8;  // of both r and lora_alpha

// Those that are read, those that the tensors make plain, and those that matter only to training or to PEFT itself.
constexpr std::string_view kKnownPeftKeys =
    " alpha_pattern astra_config auto_mapping base_model_name_or_path bias corda_config ensure_weight_tying eva_config"
    " exclude_modules fan_in_fan_out inference_mode init_lora_weights layers_pattern layers_to_transform loftq_config"
    " lora_alpha lora_dropout lora_ga_config megatron_core modules_to_save peft_type peft_version qalora_group_size r"
    " rank_pattern revision runtime_config target_modules task_type use_rslora ";
// PEFT's other variants are all called use_X or X_config.
constexpr std::array<std::string_view, 6> kVariantKeys = {"alora_invocation_tokens", "invocation_string",
                                                          "layer_replication",       "lora_bias",
                                                          "target_parameters",       "trainable_token_indices"};

void RefuseVariants(const Settings& settings, std::vector<std::string>& warnings) {
  const std::string& source = settings.source();
  if (settings.Given("peft_type") == nullptr) {
    Fail(ErrorCode::kUnsupported, source, " has no peft_type, so PEFT did not write it. Convert the adapter to PEFT's ",
         "format or to GGUF.");
  }
  if (const std::string type = settings.Name("peft_type", ""); type != "LORA") {
    FailToApply(source, Concat("has the peft_type ", Quoted(type)));
  }
  Json::Array unknown;
  for (const auto& [key, value] : settings.values().AsObject("")) {
    if (SameSetting(value, Json()) || kKnownPeftKeys.find(Concat(" ", key, " ")) != std::string_view::npos) continue;
    if (key.starts_with("use_") || key.ends_with("_config") || std::ranges::count(kVariantKeys, key) > 0) {
      FailToApply(source, Concat("sets ", Quoted(key), key == "use_dora" ? " (DoRA)" : ""));
    }
    unknown.emplace_back(key);
  }
  if (!unknown.empty()) {
    warnings.push_back(Concat(source, " has settings that are not PEFT's, and that Lodger does not read: ",
                              ShownSetting(unknown.size() == 1 ? unknown.front() : Json(unknown)), "."));
  }
  // The other ways to begin take the adapter's first values out of the base's weights.
  const Json start = settings.ValueOr("init_lora_weights", true);
  if (!start.is_bool() && start != Json("gaussian") && start != Json("eva") && start != Json("orthogonal")) {
    Fail(ErrorCode::kUnsupported, "In ", source, ", init_lora_weights is ", ShownSetting(start),
         ", so the adapter may be for a base whose weights PEFT has changed. Save it as plain LoRA with PEFT's ",
         "path_initial_model_for_weight_conversion, or merge it into its base model.");
  }
}

// Whether a pattern is a module's name or the end of one, in which at most the dots and a leading ^ mean anything.
bool IsPlainPattern(std::string_view pattern) {
  if (pattern.starts_with('^')) pattern.remove_prefix(1);
  for (size_t i = 0; i < pattern.size(); ++i) {
    if (pattern.substr(i, 2) != "\\." &&
        std::string_view("\\^$*+?()[]{}|").find(pattern[i]) != std::string_view::npos) {
      return false;
    }
  }
  return true;
}

bool MatchesPlain(std::string_view pattern, std::string_view module) {
  const bool anchored = pattern.starts_with('^');
  if (anchored) pattern.remove_prefix(1);
  for (; !pattern.empty(); module.remove_suffix(1)) {
    const bool escaped = pattern.ends_with("\\.");
    if (module.empty() || (module.back() != pattern.back() && (escaped || pattern.back() != '.'))) return false;
    pattern.remove_suffix(escaped ? 2 : 1);
  }
  return module.empty() || (!anchored && module.back() == '.');
}

bool NamesALayer(const Json& target) {
  const std::string name = Concat(".", target.AsString("Each of target_modules"));
  const auto is_number = [](char before, char letter) { return before == '.' && letter >= '0' && letter <= '9'; };
  return std::ranges::adjacent_find(name, is_number) != name.end();
}

}  // namespace

PeftConfig::PeftConfig(Json values, const std::string& source, WholeMatch matches, std::vector<std::string>& warnings)
    : settings_(std::move(values), source), matches_(matches) {
  RefuseVariants(settings_, warnings);
  ranks_ = ReadPatterns("rank_pattern");
  alphas_ = ReadPatterns("alpha_pattern");
}

std::vector<PeftConfig::Pattern> PeftConfig::ReadPatterns(std::string_view key) const {
  std::vector<Pattern> patterns;
  const Json given = settings_.ValueOr(key, Json::Object());
  for (const auto& [text, value] : given.AsObject(key)) {
    patterns.push_back({text, value.AsNumber(Concat("Each value of ", key)), IsPlainPattern(text)});
  }
  const auto expressions = static_cast<size_t>(std::ranges::count(patterns, false, &Pattern::plain));
  if (patterns.size() > kMaxPatterns || expressions > kMaxExpressions) {
    Fail(ErrorCode::kLimit, "In ", settings_.source(), ", ", key, " has ", Grouped(patterns.size()), " patterns, ",
         Grouped(expressions), " of them regular expressions; the limits are ", Grouped(kMaxPatterns), " and ",
         kMaxExpressions, ".");
  }
  return patterns;
}

// As in PEFT, the first pattern that matches the name from one of its dots on.
double PeftConfig::ValueFor(std::string_view module, const std::vector<Pattern>& patterns, std::string_view key) const {
  for (const Pattern& pattern : patterns) {
    try {
      if (pattern.plain ? MatchesPlain(pattern.text, module)
                        : matches_(Concat("(?:.*\\.)?(?:", pattern.text, ")"), module)) {
        return pattern.value;
      }
    } catch (const Error& error) {
      Fail(error.code(), "In ", settings_.source(), ", the pattern ", Quoted(pattern.text),
           " cannot be used; list the modules by name instead. ", error.what());
    }
  }
  const Json* usual = settings_.values().Find(key);
  return usual != nullptr ? usual->AsNumber(key) : kPeftDefault;
}

double PeftConfig::ScaleOf(std::string_view module, int64_t rank) const {
  const double expected = ValueFor(module, ranks_, "r");
  if (expected != static_cast<double>(rank)) {
    FailDamaged(settings_.source(), Concat("it gives ", Quoted(module), " a rank of ", expected,
                                           ", but the weights have a rank of ", rank));
  }
  return ValueFor(module, alphas_, "lora_alpha") / (settings_.Flag("use_rslora") ? std::sqrt(expected) : expected);
}

bool PeftConfig::SavesModules() const { return !SameSetting(settings_.ValueOr("modules_to_save"), Json()); }

bool PeftConfig::CoversAllLayers() const {
  const Json* targets = settings_.Given("target_modules");
  return targets != nullptr && targets->is_array() && std::ranges::none_of(targets->AsArray(""), NamesALayer) &&
         settings_.Given("layers_to_transform") == nullptr && settings_.Given("exclude_modules") == nullptr;
}

}  // namespace lodger
