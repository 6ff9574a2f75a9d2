// A LoRA adapter on disk, from PEFT or in GGUF, fitted to a model.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "formats/model_files.h"

namespace lodger {

// Adds scale * up * down to a matrix of the checkpoint, in the order that its rows and columns run in.
struct MatrixChange {
  std::string stored_name;  // of the module, for messages
  Tensor down;
  Tensor up;
  float scale = 1;
};

struct AdapterFiles {
  std::map<std::string, MatrixChange, std::less<>> changes;  // by the name of the checkpoint's tensor; never empty
  std::vector<std::string> warnings;
};

// Whether a regular expression matches the whole of a text.
using WholeMatch = bool (*)(std::string_view pattern, std::string_view text);

// Throws kBadModel for a damaged adapter or one for another base, and kUnsupported for whatever it holds that would not
// be applied. It does not look at the values of the low-rank matrices.
AdapterFiles ReadAdapter(const std::string& path, const ModelFiles& model, const Checkpoint& base, WholeMatch matches);

// Each names the adapter at `path`.
[[noreturn]] void FailForAnotherBase(std::string_view path, std::string_view why);
[[noreturn]] void FailToApply(std::string_view path, std::string_view what);

}  // namespace lodger
