#include "cli/locate.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "cli/flag_values.h"
#include "cli/library.h"
#include "common/text.h"
#include "os/files.h"

namespace lodger::app {
namespace {

size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replaced = diagonal + (c == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

// A sentence that names the existing path most like this one, or nothing.
std::string Suggestion(const std::string& path) {
  const size_t slash = path.find_last_of(os::kSeparators, path.find_last_not_of(os::kSeparators));
  const std::string folder = path.substr(0, slash + 1);
  const std::string typed = Lowercase(path.substr(slash + 1));
  std::string best;
  size_t limit = std::min<size_t>(3, typed.size() / 3) + 1;
  for (const std::string& name : os::ListFolder(folder.empty() ? "." : folder)) {
    const std::string lower = Lowercase(name);
    const size_t distance = lower == typed + ".gguf" ? 0 : EditDistance(typed, lower);
    if (distance >= limit || folder + name == path) continue;
    best = " Did you mean " + folder + name + "?";
    limit = distance;
  }
  return best;
}

std::string Hint(const std::string& model) {
  const size_t colon = model.rfind(':');
  const bool ends_in_quant =
      colon != std::string::npos && model.find_first_of(os::kSeparators, colon) == std::string::npos;
  if (ends_in_quant && os::Exists(model.substr(0, colon))) {
    return " After a path, write --quant " + model.substr(colon + 1) + ".";
  }
  if (model.find("://") != std::string::npos) return " Name a model on the hub as owner/repo[:QUANT], not by its URL.";
  if (std::string suggestion = Suggestion(model); !suggestion.empty()) return suggestion;
  return " Give a GGUF file, a model's folder, or a hub name in the form owner/repo[:QUANT].";
}

struct Weights {
  std::string path;
  std::optional<std::string> quant;  // to apply while loading
};

std::string LoraOption(const Arguments& arguments) {
  std::vector<std::string> entries;
  for (const auto& [path, name] : arguments.lora) {
    JsonObject entry;
    entry.Add("path", JsonString(path)).Add("name", name ? JsonString(*name) : "null");
    entries.push_back(entry.Add("scale", arguments.lora_scale.value_or("null")).Dump());
  }
  return JsonArray(entries);
}

// Until the draft has been found, its name stands in for its path.
std::string LoadingOptions(const Arguments& arguments, const std::optional<std::string>& quant,
                           const std::optional<Weights>& draft = std::nullopt) {
  JsonObject options = arguments.machine;
  if (!arguments.lora.empty()) options.Add("lora", LoraOption(arguments));
  if (arguments.draft) options.Add("draft", JsonString(CheckedText("--draft", draft ? draft->path : *arguments.draft)));
  if (draft && draft->quant) options.Add("draft_quant", JsonString(*draft->quant));
  if (arguments.context) options.Add("context", *arguments.context);
  if (arguments.kv) options.Add("kv", JsonString(*arguments.kv));
  if (quant) options.Add("quant", JsonString(*quant));
  return options.Dump();
}

// In a GGUF repository, QUANT has done its work by picking the file.
std::optional<std::string> QuantToApply(const Arguments& arguments, const hub::Name& name, bool is_gguf) {
  if (name.quant.empty()) return arguments.quant;
  if (!is_gguf) return WithQuant(name, arguments.quant).quant;
  return arguments.quant && Lowercase(*arguments.quant) != Lowercase(name.quant) ? arguments.quant : std::nullopt;
}

// The library judges a folder's settings and its tokenizer without weights, so a model that cannot run costs none.
void RefuseUnsupported(const std::string& folder, const hub::Name& name) {
  try {
    const Model model(folder);
    if (os::Exists(folder + "/tokenizer.json")) model.Tokenize("");
    model.Load();
  } catch (const Error& error) {
    if (error.code() != LODGER_ERROR_UNSUPPORTED) return;
    std::string message = error.what();
    if (const size_t at = message.find(folder); at != std::string::npos)
      message.replace(at, folder.size(), name.repository);
    throw Failure(message + " Its weights were not downloaded.");
  }
}

hub::LocalModel Fetch(const Arguments& arguments, const hub::Name& name, hub::Need need) {
  try {
    return hub::Fetch(name, need, CheckOptionsFirst(arguments, name),
                      [&](const std::string& folder) { RefuseUnsupported(folder, name); });
  } catch (const UsageError&) {
    throw;
  } catch (const Failure& failure) {
    if (!os::IsFolder(Split(name.repository, '/')[0])) throw;
    throw Failure(arguments.model + " does not exist as a path." + Suggestion(arguments.model) +
                  "\nAs a hub name: " + failure.what());
  }
}

Weights FindWeights(const Arguments& arguments, hub::Need need) {
  std::optional<hub::Name> name = HubNameOf(arguments.model);
  if (!name) return {arguments.model, arguments.quant};
  // When quantising, --quant is what to write and not what to download.
  if (need != hub::Need::kUnquantised) name = WithQuant(*name, arguments.quant);
  const hub::LocalModel local = Fetch(arguments, *name, need);
  return {local.path, QuantToApply(arguments, *name, local.is_gguf)};
}

}  // namespace

std::optional<hub::Name> HubNameOf(const std::string& model) {
  if (os::Exists(model)) return std::nullopt;
  std::optional<hub::Name> name = hub::ParseName(model);
  if (name && !(name->quant.empty() && Lowercase(model).ends_with(".gguf"))) return name;
  throw Failure(model + " does not exist." + Hint(model));
}

hub::Name WithQuant(hub::Name name, const std::optional<std::string>& quant) {
  if (!quant) return name;
  if (!name.quant.empty() && Lowercase(name.quant) != Lowercase(*quant)) {
    throw UsageError(name.Text() + " and --quant " + *quant + " disagree. Give only one of them.");
  }
  name.quant = *quant;
  return name;
}

hub::Approval CheckOptionsFirst(const Arguments& arguments, const hub::Name& name) {
  return [arguments, name](bool is_gguf) {
    const std::string options = LoadingOptions(arguments, QuantToApply(arguments, name, is_gguf));
    try {
      WithFlags([&] { const Model model("/no/such/model", options); });
    } catch (const Error& error) {
      if (error.code() != LODGER_ERROR_NOT_FOUND) throw;  // options are checked before the path
    }
  };
}

hub::Need NeedToInspect(const Arguments& arguments) {
  const std::optional<hub::Name> name = HubNameOf(arguments.model);
  const bool has_weights = !name || hub::FindCached(WithQuant(*name, arguments.quant), hub::Need::kWeights);
  return has_weights || arguments.plan ? hub::Need::kWeights : hub::Need::kText;
}

Location LocateModel(const Arguments& arguments, hub::Need need) {
  // A wrong path costs no download.
  for (const NamedPath& lora : arguments.lora) {
    if (!os::Exists(lora.path)) throw Failure("The adapter " + lora.path + " does not exist." + Suggestion(lora.path));
  }
  if (arguments.draft) HubNameOf(*arguments.draft);
  const Weights model = FindWeights(arguments, need);
  std::optional<Weights> draft;
  if (arguments.draft) draft = FindWeights({.model = *arguments.draft, .quant = arguments.draft_quant}, need);
  return {model.path, LoadingOptions(arguments, model.quant, draft)};
}

Model OpenModel(const Arguments& arguments, hub::Need need) {
  const Location location = LocateModel(arguments, need);
  return WithFlags([&] { return Model(location.path, location.options); });
}

}  // namespace lodger::app
