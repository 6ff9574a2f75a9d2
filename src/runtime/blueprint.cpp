#include "runtime/blueprint.h"

#include <algorithm>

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
