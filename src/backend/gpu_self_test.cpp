#include "backend/gpu_self_test.h"

#include <algorithm>
#include <cmath>

#include "backend/devices.h"
#include "plan/planner.h"

namespace lodger {
namespace {

constexpr int32_t kTrialBest = 5;

bool AreTheHighest(std::span<const Candidate> best, std::span<const float> values) {
  std::vector<Candidate> all;
  for (const float value : values) {
    if (std::isnan(value)) return false;
    all.push_back({value, static_cast<int32_t>(all.size())});
  }
  std::ranges::sort(all, RanksBefore);
  const auto same = [](Candidate a, Candidate b) { return a.id == b.id && a.value == b.value; };
  return best.size() >= kTrialBest && std::equal(best.begin(), best.begin() + kTrialBest, all.begin(), same);
}

}  // namespace

std::vector<float> OutputsOf(const GpuTrial& trial, const Backend& backend, Progress& progress) {
  const PlanOptions limits = {trial.kv, GpuTrial::kContext, GpuTrial::kContext, GpuTrial::kMaxOutputs};
  const Plan plan = MakePlan(trial.graph, limits, [&](const Step& step) { return backend.Accepts(step); });
  const std::unique_ptr<Executable> executable = backend.Compile(plan, progress);
  const std::array<int32_t, GpuTrial::kContext / kPageTokens> pages = {2, 0, 1};
  for (size_t i = 0; i < kStateKinds; ++i) {
    const auto kind = static_cast<StateKind>(i);
    if (!plan.Keeps(kind)) continue;
    executable->ReserveBlocks(kind, static_cast<int32_t>(pages.size()));
    for (int32_t block = 0; block < std::ssize(pages); ++block) executable->AllocateBlock(kind, block);
  }
  Run run = {.pages = pages, .window_pages = pages, .recurrent_to = 1};
  if (!trial.adapter.empty()) executable->LoadAdapter(run.adapter = 0, trial.adapter);

  std::vector<float> outputs;
  for (const int32_t count : trial.batches) {
    progress.Report(0);
    std::vector<int32_t> tokens(count);
    for (int32_t i = 0; i < count; ++i) tokens[i] = (run.position + i) * 7 % GpuTrial::kVocabulary;
    run.tokens = tokens;
    run.outputs = std::min(count, GpuTrial::kMaxOutputs);
    executable->Execute({&run, 1}, {.best = count == 1 ? kTrialBest : 0});
    for (int32_t row = 0; row < run.outputs; ++row) {
      const std::span<const Candidate> found = executable->Best(row);
      const std::vector<Candidate> best(found.begin(), found.end());
      const std::span<const float> values = executable->Output(row);
      const auto first = outputs.insert(outputs.end(), values.begin(), values.end());
      if (!best.empty() && !AreTheHighest(best, values)) *first = NAN;
    }
    run.position += count;
    run.recurrent_from = run.recurrent_to;
  }
  return outputs;
}

double WorstRowError(std::span<const float> got, std::span<const float> wanted, size_t row_size) {
  double worst = 0;
  for (size_t row = 0; row < wanted.size(); row += row_size) {
    double error = 0;
    double size = 0;
    for (size_t i = row; i < row + row_size; ++i) {
      error += double{got[i] - wanted[i]} * (got[i] - wanted[i]);
      size += double{wanted[i]} * wanted[i];
    }
    if (!std::isfinite(error)) return INFINITY;
    worst = std::max(worst, std::sqrt(error / size));
  }
  return worst;
}

TrialResult RunGpuTrials(const Backend& backend, Progress& progress) {
  Progress standing(progress, progress.fraction(), progress.fraction());
  const std::unique_ptr<Backend> reference = OpenHostBackend({.device = "reference"});
  TrialResult worst;
  for (const GpuTrial& trial : MakeGpuTrials()) {
    const std::vector<float> wanted = OutputsOf(trial, *reference, standing);
    const double error =
        WorstRowError(OutputsOf(trial, backend, standing), wanted, trial.graph.nodes[trial.graph.output].features);
    if (error > worst.error) worst = {trial.name, error};
    if (!worst.passed()) break;
  }
  return worst;
}

}  // namespace lodger
