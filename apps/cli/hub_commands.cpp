// pull, list and rm.
#include <algorithm>

#include "cli/commands.h"
#include "cli/library.h"
#include "cli/locate.h"
#include "common/failure.h"
#include "common/output.h"
#include "common/text.h"
#include "hub/hub.h"
#include "hub/settings.h"
#include "os/files.h"

namespace lodger::app {
namespace {

hub::Name RequireName(const std::string& text) {
  if (std::optional<hub::Name> name = hub::ParseName(text)) return *name;
  throw UsageError("\"" + OneLine(text) + "\" is not a hub name. Write it as owner/repo or owner/repo:QUANT.");
}

// Whether removing `name` also removes `other`.
bool Covers(const hub::Name& name, const hub::Name& other) {
  return name.repository == other.repository && (name.quant.empty() || Lowercase(name.quant) == Lowercase(other.quant));
}

std::vector<hub::Name> WithoutOverlaps(const std::vector<hub::Name>& names) {
  std::vector<hub::Name> kept;
  for (const hub::Name& name : names) {
    if (std::any_of(kept.begin(), kept.end(), [&](const hub::Name& other) { return Covers(other, name); })) continue;
    std::erase_if(kept, [&](const hub::Name& other) { return Covers(name, other); });
    kept.push_back(name);
  }
  return kept;
}

// Gives the bytes freed. Only the library knows where it keeps them.
uint64_t RemovePackedWeights() {
  const std::string folder = Json::Parse(Unbroken(Doctor), "The library's report")["cache"]["folder"].Text();
  if (folder.empty()) return 0;
  uint64_t bytes = 0;
  for (const std::string& name : os::ListFolder(folder)) {
    if (name.ends_with(".pack") || name.ends_with(".seen")) bytes += os::Remove(folder + "/" + name);
  }
  return bytes;
}

}  // namespace

void PullCommand(const Arguments& arguments) {
  const hub::Name name = WithQuant(RequireName(arguments.model), arguments.quant);
  const hub::LocalModel model = hub::Pull(name, hub::Need::kWeights, true, CheckOptionsFirst(arguments, name));
  if (!model.is_gguf && !name.quant.empty()) {
    Note(name.repository + " is kept as it is published; `lodger run " + name.Text() + "` quantises it while loading.");
  }
  if (arguments.json) return PrintJson(JsonObject().Add("path", JsonString(model.path)).Dump());
  Print(model.path + "\n");
}

void ListCommand(const Arguments& arguments) {
  std::vector<std::string> objects;
  std::vector<std::vector<std::string>> rows = {{"NAME", "SIZE", "FORMAT"}};
  for (const hub::CacheEntry& entry : hub::ListCache()) {
    rows.push_back({OneLine(entry.name), ByteSize(entry.bytes), entry.format.empty() ? "(no weights)" : entry.format});
    objects.push_back(JsonObject()
                          .Add("name", JsonString(entry.name))
                          .Add("bytes", std::to_string(entry.bytes))
                          .Add("format", entry.format.empty() ? "null" : JsonString(entry.format))
                          .Add("path", JsonString(entry.path))
                          .Dump());
  }
  if (arguments.json) return PrintJson(JsonObject().Add("models", JsonArray(objects)).Dump());
  if (objects.empty()) return Note("There are no models in " + hub::CacheFolder() + ". `lodger pull` downloads one.");
  Print(Table(rows, "lr"));
}

void RemoveCommand(const Arguments& arguments) {
  if (arguments.names.empty() && !arguments.packed) throw UsageError("MODEL is required, or --packed.");
  std::vector<hub::Name> names;
  names.reserve(arguments.names.size());
  for (const std::string& text : arguments.names) names.push_back(RequireName(text));
  for (const hub::Name& name : names) hub::RequireInCache(name);
  uint64_t freed = 0;
  const auto report = [&](const std::string& what, uint64_t bytes) {
    Note("Removed " + what + ", which frees " + ByteSize(bytes) + ".");
    freed += bytes;
  };
  for (const hub::Name& name : WithoutOverlaps(names)) report(name.Text(), hub::RemoveFromCache(name));
  if (arguments.packed) {
    report("all packed weights", RemovePackedWeights());
  } else {
    Note("A model that has run also leaves packed weights. `lodger rm --packed` removes those of all models.");
  }
  if (arguments.json) PrintJson(JsonObject().Add("freed_bytes", std::to_string(freed)).Dump());
}

}  // namespace lodger::app
