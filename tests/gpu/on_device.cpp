#include "gpu/on_device.h"

#include "backend/gpu/batch_table.h"
#include "backend/reference/reference.h"

namespace lodger::testing {
namespace {

// Of each output, in the order of Play.
struct RowError {
  size_t batch;
  int row;  // among the batch's outputs
  double error;
};

std::vector<RowError> RowErrors(const Floats& got, const Floats& wanted, const Script& script) {
  std::vector<RowError> rows;
  for (size_t batch = 0; batch < script.size(); ++batch) {
    int row = 0;
    for (const Stretch& stretch : script[batch]) {
      for (int i = 0; i < stretch.outputs; ++i) rows.push_back({batch, row++, 0});
    }
  }
  const size_t width = wanted.size() / rows.size();
  const auto row_of = [&](const Floats& all, size_t i) {
    return Floats(&all.at(i * width), &all.at(i * width) + width);
  };
  for (size_t i = 0; i < rows.size(); ++i) rows[i].error = RelativeError(row_of(got, i), row_of(wanted, i));
  return rows;
}

}  // namespace

Script Ragged() {
  return {{{0, 3}},
          {{0, 1}},
          {{0, 67}},
          {{0, 1}},
          {{0, 9, 0}},
          {{1, 6, 1}, {0, 1}},
          {{2, 20, 2}, {1, 1}, {0, 3, 0}},
          {{0, 1}, {2, 1}, {1, 1}},
          {{1, 12, 1}},
          {{3, 1}}};
}

Script Chunks(std::initializer_list<int> sizes) {
  Script script;
  for (const int size : sizes) script.push_back({{0, size}});
  return script;
}

Plan PlanFor(const RandomModel& model, const Backend& backend, const PlanOptions& options) {
  return MakePlan(model.Build(), options, [&](const Step& step) { return backend.Accepts(step); });
}

Floats Play(Runner& runner, const Trial& trial, unsigned seed) {
  if (trial.set_up) trial.set_up(runner);
  Floats outputs;
  for (const std::vector<Stretch>& batch : trial.script) {
    std::vector<Tokens> tokens;
    std::vector<Runner::Part> parts;
    for (const Stretch& stretch : batch) {
      for (int32_t& token : tokens.emplace_back(RandomTokens(stretch.tokens, seed++)))
        token %= runner.plan().vocabulary;
      parts.push_back({stretch.sequence, tokens.back(), stretch.outputs});
      if (trial.adjust) trial.adjust(parts.back());
    }
    for (const Floats& rows : runner.Execute(parts)) outputs.insert(outputs.end(), rows.begin(), rows.end());
  }
  return outputs;
}

Floats Play(const RandomModel& model, const Backend& backend, const Trial& trial) {
  Runner runner(PlanFor(model, backend, trial.plan), backend);
  return Play(runner, trial);
}

::testing::AssertionResult EachRowIsWithin(double bound, const Floats& got, const Floats& wanted, const Trial& trial,
                                           double bound_for_tiles) {
  if (got.size() != wanted.size() || got.empty()) return ::testing::AssertionFailure() << got.size() << " values";
  std::map<size_t, std::vector<RowError>> wrong;
  for (const RowError& row : RowErrors(got, wanted, trial.script)) {
    uint32_t tokens = 0;
    for (const Stretch& stretch : trial.script[row.batch]) tokens += stretch.tokens;
    const double own_bound = tokens > gpu::BatchClass::kMostStreamedRows ? std::max(bound, bound_for_tiles) : bound;
    if (std::isnan(row.error) || row.error > own_bound) wrong[row.batch].push_back(row);
  }
  if (wrong.empty()) return ::testing::AssertionSuccess();
  ::testing::AssertionResult failure = ::testing::AssertionFailure() << "Errors are above " << bound << ":";
  for (const auto& [batch, rows] : wrong) {
    failure << "\n  batch " << batch << " (tokens:";
    for (const Stretch& stretch : trial.script[batch]) failure << " " << stretch.tokens;
    failure << ") has " << rows.size() << " such; output " << rows[0].row << " is off by " << rows[0].error;
  }
  return failure;
}

std::unique_ptr<Backend> OnDevice::Gpu(uint64_t memory_limit) {
  const auto open = [this, info = info_] {
    return WatchDevice(*TheSubject().device, info, watch_, TheSubject().launched);
  };
  return gpu::MakeGpuBackend({info_, open, memory_limit, 2});
}

::testing::AssertionResult OnDevice::Matches(const RandomModel& model, double bound, const Trial& trial) {
  const Floats got = Play(model, *Gpu(), trial);
  const auto is_matrices = [](const std::string& feature) { return feature.find("cooperative") != std::string::npos; };
  const bool in_halves =
      watch_.launched.contains(gpu::Kernel::kQuantisedTile) && std::ranges::any_of(info_.features, is_matrices);
  return EachRowIsWithin(bound, got, Play(model, *MakeReferenceBackend(), trial), trial,
                         in_halves ? kThroughMatrices : 0);
}

::testing::AssertionResult OnDevice::IsAsCloseAsTheCpu(const RandomModel& model, const Trial& trial) {
  const Floats wanted = Play(model, *MakeReferenceBackend(), trial);
  const Floats on_cpu = Play(model, *Cpu(), trial);
  const Floats got = Play(model, *Gpu(), trial);
  // Two ways to round give two draws of one error. Over all outputs they differ little, and at their worst more.
  const double worst = std::ranges::max(RowErrors(on_cpu, wanted, trial.script), {}, &RowError::error).error;
  const ::testing::AssertionResult rows = EachRowIsWithin(std::max(2 * worst, kThroughHalves), got, wanted, trial);
  if (!rows) return rows;
  const double error = RelativeError(got, wanted);
  const double cpu_error = RelativeError(on_cpu, wanted);
  if (error <= std::max(1.25 * cpu_error, kThroughHalves)) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "The error is " << error << ", and the CPU's " << cpu_error;
}

}  // namespace lodger::testing
