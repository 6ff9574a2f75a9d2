#include "cli/commands.h"
#include "cli/library.h"
#include "cli/locate.h"
#include "common/output.h"
#include "common/text.h"
#include "os/files.h"

namespace lodger::app {

void QuantizeCommand(const Arguments& arguments) {
  const std::string& path = *arguments.file;
  Arguments on_cpu = arguments;
  on_cpu.machine.Add("device", R"("cpu")");
  const Model model = OpenModel(on_cpu, hub::Need::kUnquantised);
  const Json description = BriefDescription(model);
  for (const Json& file : description["files"].Items()) {
    if (os::SameFile(file.Text(), path)) throw UsageError(path + " is the model itself. Write to another file.");
  }
  NoteWarnings(description);
  Watch(model, "Quantising", [&] { WithFlags([&] { model.Save(path); }); });
  const uint64_t bytes = os::FileSize(path).value_or(0);
  if (arguments.json) {
    return PrintJson(JsonObject().Add("path", JsonString(path)).Add("bytes", std::to_string(bytes)).Dump());
  }
  // The source may also hold tensors that were left out, such as a vision tower's.
  const Model written(path, on_cpu.machine.Dump());
  const double bits = 8.0 * static_cast<double>(bytes) / BriefDescription(written)["parameters"].Number();
  Print(path + ": " + ByteSize(bytes) + ", " + Fixed(bits, 2) + " bits a weight\n");
}

}  // namespace lodger::app
