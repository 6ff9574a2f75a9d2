#include "formats/architectures.h"

#include <algorithm>
#include <array>

namespace lodger {
namespace {

constexpr std::array kArchitectures = {&kLlamaFiles,  &kQwen2Files, &kQwen3Files,   &kQwen3MoeFiles,
                                       &kQwen35Files, &kPhi3Files,  &kSmolLm3Files, &kGemma3Files,
                                       &kGemma4Files, &kLfm2Files,  &kBertFiles};

}  // namespace

const ModelType* Architecture::FindType(std::string_view name) const {
  for (const ModelType& type : model_types) {
    if (type.name == name) return &type;
  }
  return nullptr;
}

bool Architecture::HasSetting(std::string_view config_key) const {
  return std::any_of(settings.begin(), settings.end(),
                     [&](const Setting& each) { return each.config_key == config_key; });
}

Setting Architecture::Epsilon() const {
  if (encoder) return {"layer_norm_eps", "attention.layer_norm_epsilon", true};
  return {"rms_norm_eps", "attention.layer_norm_rms_epsilon", true};
}

const Architecture& FindArchitecture(std::string_view name, Naming naming, std::string_view source) {
  std::string known;
  for (const Architecture* architecture : kArchitectures) {
    std::vector<std::string_view> names;
    if (naming == Naming::kGguf) {
      names = {architecture->gguf_name, architecture->gguf_alias};
    } else {
      for (const ModelType& type : architecture->model_types) names.push_back(type.name);
    }
    for (const std::string_view each : names) {
      if (each.empty()) continue;
      if (each == name) return *architecture;
      known += Concat(known.empty() ? "" : ", ", each);
    }
  }
  Fail(ErrorCode::kUnsupported, source, " names the architecture ", Quoted(name), ", which Lodger cannot run. It runs ",
       known, ".");
}

}  // namespace lodger
