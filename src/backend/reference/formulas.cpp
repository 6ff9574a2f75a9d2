#include "backend/reference/formulas.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "base/exact_math.h"

namespace lodger::reference {
namespace {

double Sigmoid(double x) { return 1 / (1 + exact::Exp(std::min(-x, 700.0))); }
double Tanh(double x) { return 2 * Sigmoid(2 * x) - 1; }

// By a series whose terms all have one sign.
double Erf(double x) {
  if (std::abs(x) > 6) return x > 0 ? 1 : -1;
  double sum = 0;
  double term = x;
  for (int n = 1; std::abs(term) > 1e-17 * std::abs(sum); ++n) {
    sum += term;
    term *= 2 * x * x / (2 * n + 1);
  }
  return 2 * std::numbers::inv_sqrtpi * exact::Exp(-x * x) * sum;
}

}  // namespace

std::vector<float> FloatsOr(const Tensor* tensor, size_t size, float otherwise) {
  return tensor != nullptr ? ReadFloats(*tensor) : std::vector<float>(size, otherwise);
}

double Dot(const float* a, const float* b, size_t size) {
  double sum = 0;
  for (size_t i = 0; i < size; ++i) sum += double{a[i]} * b[i];
  return sum;
}

double Activate(Activation activation, double x) {
  using std::numbers::sqrt2;
  switch (activation.kind) {
    case Activation::kSilu:
      return x * Sigmoid(x);
    case Activation::kGelu:
      return x * (1 + Erf(x / sqrt2)) / 2;
    case Activation::kGeluTanh:
      return x * (1 + Tanh(sqrt2 * std::numbers::inv_sqrtpi * (x + 0.044715 * x * x * x))) / 2;
    case Activation::kSigmoid:
      return Sigmoid(x);
    case Activation::kTanh:
      return activation.limit * Tanh(x / activation.limit);
    default:
      return x;
  }
}

void Normalise(const Norm& norm, std::span<const float> x, float* out) {
  const std::vector<float> weight = FloatsOr(norm.weight, norm.size, 1);
  const std::vector<float> bias = FloatsOr(norm.bias, norm.size, 0);
  for (size_t first = 0; first < x.size(); first += norm.size) {
    const std::span<const float> group = x.subspan(first, norm.size);
    const double mean = norm.centred ? std::accumulate(group.begin(), group.end(), 0.0) / norm.size : 0;
    double squares = 0;
    for (const float value : group) squares += (value - mean) * (value - mean);
    const double root = std::sqrt(squares / norm.size + norm.epsilon);
    for (size_t i = 0; i < group.size(); ++i) {
      out[first + i] = static_cast<float>((group[i] - mean) / root * weight[i] + bias[i]);
    }
  }
}

void Rotate(const RopeSpec& rope, int32_t position, bool is_long, std::span<const float> in, float* out) {
  const size_t pairs = rope.frequencies.size();
  std::vector<float> turns(2 * pairs);
  rope.Turns(position, is_long, turns.data());
  std::copy(in.begin(), in.end(), out);
  for (size_t head = 0; head < in.size(); head += rope.head_size) {
    for (size_t i = 0; i < pairs; ++i) {
      const float first = in[head + i];
      const float second = in[head + pairs + i];
      out[head + i] = first * turns[i] - second * turns[pairs + i];
      out[head + pairs + i] = second * turns[i] + first * turns[pairs + i];
    }
  }
}

void AddProducts(const Tensor& weight, std::span<const float* const> inputs, std::span<float* const> outputs) {
  RowReader reader(weight.columns);
  std::vector<float> weights(weight.columns);
  for (int64_t row = 0; row < weight.rows; ++row) {
    reader.ReadFloats(weight, row, weights.data());
    for (size_t i = 0; i < inputs.size(); ++i) {
      outputs[i][row] = static_cast<float>(Dot(weights.data(), inputs[i], weights.size()) + outputs[i][row]);
    }
  }
}

void DeltaRule(const ScanSpec& spec, const float* query, const float* key, const float* value, double decay,
               double strength, float* state, float* out) {
  const double key_length = std::sqrt(Dot(key, key, spec.key_size) + 1e-6);
  const double query_length = std::sqrt(Dot(query, query, spec.key_size) + 1e-6);
  for (int32_t v = 0; v < spec.value_size; ++v) {
    double recalled = 0;
    for (int32_t k = 0; k < spec.key_size; ++k)
      recalled += state[k * spec.value_size + v] * decay * key[k] / key_length;
    double result = 0;
    for (int32_t k = 0; k < spec.key_size; ++k) {
      float& cell = state[k * spec.value_size + v];
      cell = static_cast<float>(cell * decay + key[k] / key_length * strength * (value[v] - recalled));
      result += cell * (query[k] / query_length);
    }
    out[v] = static_cast<float>(result / std::sqrt(spec.key_size));
  }
}

std::vector<double> ExpertShares(const ExpertsSpec& spec, std::span<const float> scores) {
  const double highest = *std::max_element(scores.begin(), scores.end());
  std::vector<double> shares(scores.size());
  double total = 0;
  for (size_t i = 0; i < scores.size(); ++i) {
    int32_t ahead = 0;
    for (size_t k = 0; k < scores.size(); ++k)
      ahead += scores[k] > scores[i] || (scores[k] == scores[i] && k < i) ? 1 : 0;
    const double weight = exact::Exp(scores[i] - highest);
    if (ahead < spec.used) shares[i] = weight;
    total += spec.normalised ? shares[i] : weight;
  }
  for (double& share : shares) share /= total;
  return shares;
}

}  // namespace lodger::reference
