// A model's files, and an adapter's: read, described, planned, run for two steps, and saved as GGUF.
#include "fuzz/files.h"
#include "fuzz/target.h"
#include "fuzz/targets/running.h"

namespace lodger::fuzz {
namespace {

// Of the options, an input gives only those that name neither a path nor a device.
Json OptionsOf(const Bundle& input) {
  Json options = SmallLoad();
  const Json given = input.Parsed("options");
  for (const std::string_view key : {"quant", "kv"}) {
    if (const Json* value = given.Find(key)) options.Set(key, *value);
  }
  return options;
}

std::string ModelPath(const Bundle& input, const Folder& folder) {
  for (const std::string_view name : {"model.gguf", "model-00001-of-00002.gguf"}) {
    if (input.Find(name) != nullptr) return folder / name;
  }
  return folder.path();
}

void RunOnce(ModelParts& model, const Json& description) {
  const Json* task = description.Find("task");
  if (task != nullptr && *task != Json("generate")) {
    const bool embeds = *task == Json("embed");
    const char* request = embeds ? R"({"input": ["a b"]})" : R"({"query": "a", "documents": ["b"]})";
    Drain(*model.Pool(embeds ? Task::kEmbed : Task::kRerank, Json::Parse(request, "The request")));
  } else {
    Drain(*model.Generate(Json::Object{{"prompt", Json::Array{0, 1}}, {"max_tokens", 2}, {"seed", 1}}));
  }
}

void SaveAndReopen(ModelParts& model, const std::string& path) {
  if (!RefusalOf([&] { model.Save(path); }).empty()) return;
  const std::string refusal = RefusalOf([&] {
    Progress progress;
    const Blueprint design(*ModelFiles::Open(path), LoadOptions::Parse(SmallLoad()), progress);
  });
  Require(refusal.empty(), "a saved model loads again, but: " + refusal);
}

}  // namespace

void UseModel(const Bundle& input) {
  const Folder folder;
  for (const Part& part : input.parts) folder.Write(part.name, part.bytes);
  Json options = OptionsOf(input);
  if (input.Find("adapter.gguf") != nullptr) options.Set("lora", folder / "adapter.gguf");
  if (input.Find("adapter/adapter_config.json") != nullptr) options.Set("lora", folder / "adapter");

  ModelParts model(ModelPath(input, folder), options);
  const Json description = model.Describe(Json::Object{{"plan", true}});
  description.Dump();
  if (*description.Find("has_chat_template") == Json(true)) {
    const Json chat = Json::Object{{"messages", Json::Array{Json::Object{{"role", "user"}, {"content", "a"}}}}};
    RefusalOf([&] { model.chat_template().Render(chat); });
  }
  RunOnce(model, description);
  SaveAndReopen(model, folder / "saved.gguf");
}

}  // namespace lodger::fuzz
