#include "runtime/blueprint.h"

#include <algorithm>

#include "base/option_reader.h"
#include "models/families.h"
#include "plan/planner.h"
#include "platform/memory.h"

namespace lodger {
namespace {

Graph GraphOf(const ModelFiles& files, const Checkpoint& checkpoint) {
  try {
    return BuildGraph(checkpoint.architecture, checkpoint.config, checkpoint.tensors);
  } catch (const Error& error) {
    throw files.InOwnNames(error);
  }
}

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

int32_t ChooseContext(const Graph& graph, const TaskSettings& task, const LoadOptions& options) {
  const std::optional<int32_t> asked = options.context;
  const int32_t most = graph.max_context > 0 ? graph.max_context : LoadOptions::kMaxContext;
  const int32_t own_limit = task.max_tokens > 0 ? task.max_tokens : most;
  if (!asked) return std::min({graph.trained_context, LoadOptions::kDefaultContext, own_limit, most});
  if (options.is_draft) return std::min({*asked, graph.trained_context, most});
  if (*asked > most) {
    Fail(ErrorCode::kUnsupported, "This model can run with a context of at most ", Grouped(most), " tokens, not ",
         Grouped(*asked), ". Ask for a shorter context.");
  }
  return *asked;
}

StateBudget BudgetOf(const Plan& plan, uint64_t bytes, std::vector<std::string>& warnings) {
  const StateBudget budget(plan, bytes);
  const int32_t context = plan.options.context;
  if (budget.longest() == 0) {
    Fail(ErrorCode::kInvalidArgument, "\"state_memory\" is in bytes, and ", Grouped(bytes),
         " hold no token. This model needs at least ", Grouped(budget.BytesFor(1)), ", and ",
         Grouped(budget.BytesFor(context)), " for a full context.");
  }
  if (budget.longest() < context) {
    warnings.push_back(Concat("\"state_memory\" holds ", Grouped(budget.longest()), " of the context's ",
                              Grouped(context), " tokens. A full context needs ", Grouped(budget.BytesFor(context)),
                              " bytes."));
  }
  return budget;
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

Blueprint::Blueprint(const ModelFiles& files, const LoadOptions& options, Progress& progress)
    : task(ReadTaskSettings(files)),
      checkpoint(files.ReadCheckpoint()),
      available_memory(options.available_memory ? options.available_memory : AvailableMemory()),
      warnings(checkpoint.warnings) {
  if (options.recipe != nullptr) ApplyRecipe(*options.recipe, checkpoint.tensors);
  const Graph graph = GraphOf(files, checkpoint);
  const int32_t context = ChooseContext(graph, task, options);
  trained_context = graph.trained_context;
  if (context > trained_context) {
    warnings.push_back(Concat("The context of ", Grouped(context), " tokens is longer than the ",
                              Grouped(trained_context),
                              " that the model was trained on. Expect poor text past that point."));
  }
  PlanOptions limits{.kv = options.kv, .context = context};
  // A mean needs a row for every token of a batch. Unlike logits, such rows are small.
  if (task.task == Task::kEmbed && task.pooling == Pooling::kMean) limits.max_outputs = limits.max_tokens;
  const std::unique_ptr<Backend> host = OpenHostBackend(options.device);
  plan = MakePlan(graph, limits, [&](const Step& step) { return host->Accepts(step); });
  if (options.state_memory) state_budget = BudgetOf(plan, *options.state_memory, warnings);
  // Last, so that a model that cannot run disturbs no driver.
  placement = Placement({options.device, available_memory, options.available_memory.has_value(), options.state_memory},
                        GpuSystem::OfThisMachine(), plan, progress);
  if (!options.state_memory) state_budget = StateBudget(plan, placement.state_limit_bytes());
}

void Blueprint::RequireTask(Task wanted, std::string_view what) const {
  if (task.task == wanted) return;
  Fail(ErrorCode::kInvalidArgument, "This model's task is to ", NameOf(task.task), ", so it cannot ", what,
       ". Use a model that is made to ", NameOf(wanted), "; docs/embeddings.md says how a model's task is told.");
}

}  // namespace lodger
