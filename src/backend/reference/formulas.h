// The reference's arithmetic on plain arrays, in double precision and as the graph defines it.
#pragma once

#include <span>
#include <vector>

#include "graph/graph.h"

namespace lodger::reference {

// The values of a tensor that may be null.
std::vector<float> FloatsOr(const Tensor* tensor, size_t size, float otherwise);

double Dot(const float* a, const float* b, size_t size);
double Activate(Activation activation, double x);
void Normalise(const Norm& norm, std::span<const float> x, float* out);
void Rotate(const RopeSpec& rope, int32_t position, bool is_long, std::span<const float> in, float* out);

// Adds a weight's products with each of `inputs` to `outputs`.
void AddProducts(const Tensor& weight, std::span<const float* const> inputs, std::span<float* const> outputs);

// One token of one head of the delta rule. `state` is [key][value].
void DeltaRule(const ScanSpec& spec, const float* query, const float* key, const float* value, double decay,
               double strength, float* state, float* out);

// Each expert's share of a token, which is 0 for most.
std::vector<double> ExpertShares(const ExpertsSpec& spec, std::span<const float> scores);

}  // namespace lodger::reference
