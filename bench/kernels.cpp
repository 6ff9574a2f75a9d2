// Times the matrix kernels of every instruction set that this CPU runs: bench_kernels [SET [FORMAT [THREADS]]]
//
// Few tokens stream more weights than any cache holds, and are shown in GB/s. Many are shown in GMAC/s.
#include <chrono>
#include <cstdio>
#include <cstring>

#include "backend/cpu/linear.h"
#include "backend/cpu/packed_weights.h"
#include "support/random_weights.h"

namespace lodger::cpu {
namespace {

constexpr int kRows = 2048;
constexpr int kColumns = 2048;
constexpr int kManyTokens = 256;
constexpr size_t kStreamedBytes = size_t{512} << 20;

// Copies of one packed matrix, each a step of its own.
class Workload {
 public:
  explicit Workload(WeightType type) : inputs_(size_t{kManyTokens} * kColumns), outputs_(size_t{kManyTokens} * kRows) {
    testing::RandomWeights weights(1);
    const Tensor tensor = weights.Make("weights", type, kRows, kColumns, 1);
    inputs_ = ReadFloats(weights.Make("inputs", WeightType::kF32, kManyTokens, kColumns, 1));
    Progress progress;
    const PackedWeights packed({&tensor}, std::nullopt, 1, progress);
    PackedMatrix copy = packed[&tensor];
    matrix_bytes_ = copy.panels.count * copy.panels.panel_bytes;
    PreferLargePages(memory_.bytes());
    for (size_t at = 0; at + matrix_bytes_ <= kStreamedBytes; at += matrix_bytes_) {
      std::memcpy(memory_.data() + at, packed[&tensor].panels.data, matrix_bytes_);
      copy.panels.data = memory_.data() + at;
      ops_.push_back({{inputs_.data(), kColumns, kColumns}});
      ops_.back().targets.push_back({.first = {copy}, .output = {outputs_.data(), kRows, kRows}});
    }
  }

  void Print(const KernelSet& kernels, ThreadPool& pool) const {
    std::vector<LinearOp> ops = ops_;
    LinearRunner runner(kernels, pool, kManyTokens, BestStreaming());
    for (LinearOp& op : ops) runner.Admit(op);
    runner.Allocate();
    // The best of three rounds.
    const auto matrices_a_second = [&](int tokens) {
      double best = 0;
      size_t next = 0;
      for (int round = 0; round < 3; ++round) {
        const auto start = std::chrono::steady_clock::now();
        std::chrono::duration<double> spent{};
        int count = 0;
        for (; spent.count() < 0.05; ++count, ++next, spent = std::chrono::steady_clock::now() - start) {
          runner.Run(ops[next % ops.size()], tokens, ops[(next + 1) % ops.size()]);
        }
        best = std::max(best, count / spent.count());
      }
      return best;
    };
    for (int tokens = 1; tokens <= kFewTokens; tokens *= 2) {
      std::printf(" %8.1f", matrices_a_second(tokens) * static_cast<double>(matrix_bytes_) / 1e9);
    }
    for (const int tokens : {16, kManyTokens}) {
      std::printf(" %10.0f", matrices_a_second(tokens) * kRows * kColumns * tokens / 1e9);
    }
    std::printf("\n");
  }

 private:
  std::vector<float> inputs_;
  std::vector<float> outputs_;
  SystemMemory memory_{kStreamedBytes};
  size_t matrix_bytes_ = 0;
  std::vector<LinearOp> ops_;
};

// The ceiling for few tokens: the best of five plain reads, with no arithmetic.
void PrintReadSpeed(ThreadPool& pool) {
  const SystemMemory memory(kStreamedBytes + kOneStream.prefetch_bytes);
  PreferLargePages(memory.bytes());
  std::memset(memory.data(), 1, kStreamedBytes);
  const size_t share = kStreamedBytes / pool.size();
  double best = 0;
  for (int round = 0; round < 5; ++round) {
    const auto start = std::chrono::steady_clock::now();
    pool.Run(pool.size(), [&](int task, int) {
      const char* bytes = memory.data<char>() + task * share;
      for (size_t at = 0; at < share; at += kLineBytes) {
        __builtin_prefetch(bytes + at + kOneStream.prefetch_bytes);
        asm volatile("" : : "r"(bytes[at]));
      }
    });
    best = std::max(best,
                    kStreamedBytes / std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  std::printf("A plain read draws %.1f GB/s.\n", best / 1e9);
}

void PrintTable(std::string_view only_set, std::string_view only_format, int threads) {
  const FloatMode mode(Subnormals::kFlush);
  ThreadPool pool(threads, Subnormals::kFlush);
  PrintReadSpeed(pool);
  std::printf("%-8s %-9s  1: GB/s  2: GB/s  4: GB/s  8: GB/s 16: GMAC/s 256: GMAC/s\n", "format", "set");
  for (const WeightType type : testing::AllWeightTypes()) {
    if (only_format != "all" && only_format != FormatOf(type).name) continue;
    const Workload workload(type);
    for (const InstructionSet& set : InstructionSets()) {
      if (!set.supported() || (only_set != "all" && only_set != set.name)) continue;
      std::printf("%-8s %-9s", std::string(FormatOf(type).name).c_str(), std::string(set.name).c_str());
      workload.Print(*set.kernels, pool);
    }
  }
}

}  // namespace
}  // namespace lodger::cpu

int main(int count, char** arguments) try {
  lodger::cpu::PrintTable(count > 1 ? arguments[1] : "all", count > 2 ? arguments[2] : "all",
                          count > 3 ? std::clamp(std::stoi(arguments[3]), 1, 512) : 2);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
