// adapter_config.json, as PEFT writes it for LoRA.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "formats/adapter_files.h"
#include "formats/settings.h"

namespace lodger {

class PeftConfig {
 public:
  static constexpr size_t kMaxPatterns = 10'000;
  static constexpr size_t kMaxExpressions = 100;  // patterns that are more than a module's name

  // Throws kUnsupported for another method or a variant of LoRA. Use it within BlamingFile.
  PeftConfig(Json values, const std::string& source, WholeMatch matches, std::vector<std::string>& warnings);

  // Throws kBadModel if the settings give the module another rank.
  double ScaleOf(std::string_view module, int64_t rank) const;
  bool SavesModules() const;
  // Whether a module that it changes in one layer must be changed in all that have one.
  bool CoversAllLayers() const;

 private:
  struct Pattern {
    std::string text;
    double value = 0;
    bool plain = false;
  };

  std::vector<Pattern> ReadPatterns(std::string_view key) const;
  double ValueFor(std::string_view module, const std::vector<Pattern>& patterns, std::string_view key) const;

  Settings settings_;
  WholeMatch matches_;
  std::vector<Pattern> ranks_;
  std::vector<Pattern> alphas_;
};

}  // namespace lodger
