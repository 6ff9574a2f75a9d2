#include "runtime/load_options.h"

#include "base/option_reader.h"

namespace lodger {
namespace {

KvType KvTypeNamed(const std::string& name) {
  if (name == "f16" || name == "F16") return KvType::kF16;
  if (name == "q8_0" || name == "Q8_0") return KvType::kQ8_0;
  Fail(ErrorCode::kInvalidArgument, "\"kv\" must be \"f16\" or \"q8_0\", not ", Quoted(name), ".");
}

void ReadSpeculation(OptionReader& reader, LoadOptions& options) {
  const std::string mode = reader.String("speculate").value_or("auto");
  if (mode != "auto" && mode != "off") {
    Fail(ErrorCode::kInvalidArgument, "\"speculate\" must be \"auto\" or \"off\", not ", Quoted(mode), ".");
  }
  options.speculates = mode == "auto";
  options.draft = reader.String("draft");
  if (const auto name = reader.String("draft_quant")) options.draft_recipe = &RecipeNamed(*name);
  if (options.draft && (options.draft->empty() || options.draft->find('\0') != std::string::npos)) {
    Fail(ErrorCode::kInvalidArgument, "\"draft\" must be the path of a model, not ", Quoted(*options.draft), ".");
  }
  if (options.draft && !options.speculates) {
    Fail(ErrorCode::kInvalidArgument, "\"draft\" has no use while \"speculate\" is \"off\". Leave one of them out.");
  }
  if (options.draft_recipe != nullptr && !options.draft) {
    Fail(ErrorCode::kInvalidArgument, "\"draft_quant\" needs a \"draft\". Name one, or leave it out.");
  }
}

}  // namespace

LoadOptions LoadOptions::Parse(const Json& options) {
  OptionReader reader(options, "The loading options");
  LoadOptions result;
  result.device.device = reader.String("device").value_or(result.device.device);
  result.device.threads = reader.Integer("threads", 1, DeviceOptions::kMaxThreads);
  result.device.cache = !reader.Bool("no_cache").value_or(false);
  result.device.cache_dir = reader.String("cache_dir");
  result.device.gpu_memory = reader.Integer("gpu_memory", 0, INT64_MAX);
  result.context = reader.Integer("context", 1, kMaxContext);
  if (const auto name = reader.String("quant")) result.recipe = &RecipeNamed(*name);
  if (const auto name = reader.String("kv")) result.kv = KvTypeNamed(*name);
  result.available_memory = reader.Integer("available_memory", 0, INT64_MAX);
  result.state_memory = reader.Integer("state_memory", 1, INT64_MAX);
  result.max_waiting = static_cast<int32_t>(reader.Integer("max_waiting", 0, INT32_MAX).value_or(result.max_waiting));
  if (const Json* lora = reader.Take("lora")) result.lora = AdapterSource::ParseAll(*lora);
  ReadSpeculation(reader, result);
  reader.RefuseOthers();
  if (const auto& folder = result.device.cache_dir) {
    if (folder->empty() || folder->find('\0') != std::string::npos) {
      Fail(ErrorCode::kInvalidArgument, "\"cache_dir\" must be the path of a folder, not ", Quoted(*folder), ".");
    }
  }
  OpenHostBackend(result.device);  // refuses a device that is unknown, and bad environment variables
  return result;
}

}  // namespace lodger
