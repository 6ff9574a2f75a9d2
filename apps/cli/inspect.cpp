#include <map>

#include "cli/commands.h"
#include "cli/library.h"
#include "cli/locate.h"
#include "cli/sections.h"
#include "common/output.h"
#include "common/text.h"

namespace lodger::app {
namespace {

Rows Summary(const Json& model) {
  Rows rows = {{"Name", Shown(model["name"])},
               {"Format", Shown(model["format"])},
               {"Architecture", Shown(model["architecture"])},
               {"Parameters", Grouped(model["parameters"].Count())},
               {"Stored weights", ByteSize(model["weight_bytes"].Count())},
               {"Chat template", model["has_chat_template"].Flag() ? "yes" : "no"}};
  if (!model["runnable"].Flag()) {
    rows.push_back({"Cannot run", OneLine(model["problem"].Text(), SIZE_MAX)});
    return rows;
  }
  const std::string task = model["task"].Text();
  rows.push_back({"Task", task});
  if (task == "embed") {
    rows.push_back({"Vectors", Grouped(model["dimensions"].Count()) + " dimensions, " + model["pooling"].Text() +
                                   " pooling, " + (model["normalize"].Flag() ? "normalised" : "not normalised")});
  }
  for (const auto& [name, prompt] : model["prompts"].Members()) {
    const char* mark = name == model["default_prompt_name"].Text() ? " (default)" : "";
    rows.push_back({"Prompt", OneLine(name, kValueCharacters) + mark + ": " + OneLine(prompt.Dump())});
  }
  rows.push_back({"Vocabulary", Grouped(model["vocabulary"].Count())});
  rows.push_back({"Context", Grouped(model["context"].Count()) + " tokens (trained with " +
                                 Grouped(model["trained_context"].Count()) + ")"});
  if (task == "generate") rows.push_back({"Sampling", ShownMembers(model["defaults"])});
  rows.push_back({"Runs with", ShownMembers(model["backend"])});
  return rows;
}

Rows MemoryNeeded(const Json& memory) {
  if (memory.is_null()) return {};
  const auto size = [&](const char* key) { return ByteSize(memory[key].Count()); };
  return {{"Weights", size("weight_bytes")},
          {"Work space", size("work_bytes")},
          {"Full context", size("state_bytes"),
           "taken as it fills, at first " + size("state_bytes_per_token") + " a token"},
          {"Total", size("total_bytes")}};
}

Rows TensorsByType(const Json& tensors) {
  std::map<std::string, std::pair<uint64_t, uint64_t>> totals;
  for (const Json& tensor : tensors.Items()) {
    auto& [count, bytes] = totals[Shown(tensor["type"])];
    count += 1;
    bytes += tensor["bytes"].Count();
  }
  Rows rows;
  for (const auto& [type, total] : totals) rows.push_back({type, Grouped(total.first), ByteSize(total.second)});
  return rows;
}

}  // namespace

void InspectCommand(const Arguments& arguments) {
  const hub::Need need = NeedToInspect(arguments);
  const Model opened = OpenModel(arguments, need);
  const std::string text = Unbroken([&] { return opened.Describe(arguments.plan ? R"({"plan":true})" : ""); });
  const Json model = Json::Parse(text, "The model's description");
  if (arguments.plan && !model["runnable"].Flag()) throw Failure(model["problem"].Text());
  NoteWarnings(model);
  if (need == hub::Need::kText && model["tensors"].Items().empty()) {
    Note("The weights are not downloaded. After `lodger pull " + arguments.model + "` this shows the memory needed.");
  }
  if (arguments.json) return PrintJson(text);
  if (arguments.plan) {
    for (const Json& line : model["plan"].Items()) Print(line.Text() + "\n");
    return;
  }
  Print(Table(Summary(model)));
  PrintSection("Memory needed", MemoryNeeded(model["memory"]), "lr");
  if (!model["memory"].is_null()) Print("  " + model["memory"]["advice"].Text() + "\n");
  PrintSection("Tensors", TensorsByType(model["tensors"]), "lrr");
  Rows metadata;
  for (const auto& [key, value] : model["metadata"].Members()) {
    metadata.push_back({OneLine(key, kValueCharacters), Shown(value)});
  }
  PrintSection("Metadata", metadata);
}

}  // namespace lodger::app
