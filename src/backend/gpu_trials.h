// The tiny models of a GPU's self-test. Between them they reach every kernel and every weight format.
#pragma once

#include <cstdint>
#include <list>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "plan/adapter.h"
#include "plan/storage.h"

namespace lodger {

struct GpuTrial {
  static constexpr int32_t kVocabulary = 23;
  static constexpr int32_t kContext = 3 * kPageTokens;
  static constexpr int32_t kMaxOutputs = 21;  // of a batch

  std::string name;              // completes "its results for ..."
  std::vector<int32_t> batches;  // their sizes; they continue one sequence
  KvType kv = KvType::kF16;
  std::list<std::vector<std::byte>> storage;
  TensorSet tensors;
  Adapter adapter;
  Graph graph;
};

// The same on every call and every machine.
std::list<GpuTrial> MakeGpuTrials();

}  // namespace lodger
