// arm_logits MODEL OPTIONS BATCHES writes the float logits of every token to standard output, and its back end to
// standard error. BATCHES is a JSON array of arrays of ids, which continue one sequence. The C API gives whole rows
// only for a prompt, and this gives them for single steps too.
#include <cstdio>
#include <exception>
#include <span>
#include <vector>

#include "runtime/blueprint.h"
#include "runtime/sequence.h"

namespace lodger {
namespace {

void WriteLogits(const std::string& path, const LoadOptions& options, const Json& batches) {
  const auto files = ModelFiles::Open(path);
  Progress progress;
  const Blueprint blueprint(*files, options, progress);
  const auto [executable, placement] = blueprint.Compile(progress);
  std::fputs(placement.DescribeBackend().Dump().c_str(), stderr);
  int64_t length = 0;
  for (const Json& batch : batches.AsArray("BATCHES")) length += std::ssize(batch.AsArray("a batch"));
  BlockPool pool(blueprint.plan, *executable);
  Sequence sequence(pool, IsLong(blueprint.plan, length));
  for (const Json& batch : batches.AsArray("BATCHES")) {
    std::vector<int32_t> tokens;
    for (const Json& id : batch.AsArray("a batch")) tokens.push_back(static_cast<int32_t>(id.AsInteger("an id")));
    const auto count = static_cast<int32_t>(tokens.size());
    const Run run = sequence.Prepare(tokens, count);
    executable->Execute({&run, 1}, {});
    for (int32_t row = 0; row < count; ++row) {
      const std::span<const float> logits = executable->Output(row);
      std::fwrite(logits.data(), sizeof(float), logits.size(), stdout);
    }
    sequence.Commit(run);
  }
}

}  // namespace
}  // namespace lodger

int main(int count, char** arguments) {
  using lodger::Json;
  if (count != 4) return 2;
  try {
    lodger::WriteLogits(arguments[1], lodger::LoadOptions::Parse(Json::Parse(arguments[2], "OPTIONS")),
                        Json::Parse(arguments[3], "BATCHES"));
    return 0;
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
    return 1;
  }
}
