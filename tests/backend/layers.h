// Small random graphs with the operations that a Llama lacks. Their tensors are made as the graph asks for them.
#pragma once

#include "backend/harness.h"
#include "graph/builder.h"

namespace lodger::testing {

class RandomLayers : public RandomModel {
 public:
  Graph Build() const override { return graph_; }

 protected:
  static constexpr float kEpsilon = 1e-5F;

  RandomLayers(WeightType type, int hidden) : type_(type), hidden_(hidden) {}

  // Each of these makes a tensor, and gives its name.
  std::string Matrix(const std::string& name, int rows, int columns, std::optional<WeightType> type = std::nullopt) {
    Add(name + ".weight", type.value_or(type_), rows, columns, 3 / std::sqrt(static_cast<float>(columns)));
    return name;
  }
  std::string Vector(const std::string& name, int size, const std::string& suffix = ".weight") {
    Add(name + suffix, WeightType::kF32, 1, size, 1.5F);
    return name;
  }

  Value Embed(const std::string& name, int rows, int features, EmbedSpec spec = {}) {
    return top_.Embed(Matrix(name, rows, features), rows, features, spec);
  }
  Value Linear(Value x, const std::string& name, int features) {
    return top_.Linear(x, Matrix(name, features, x.features()), features);
  }
  Value RmsNorm(Value x, const std::string& name, int size = 0) {
    return top_.RmsNorm(x, Vector(name, size > 0 ? size : x.features()), kEpsilon, size);
  }
  void Finish(Value output) { graph_ = builder_.Finish(output); }

  const int vocabulary_ = Shape().vocabulary;
  WeightType type_;
  int hidden_;
  Builder builder_{tensors};
  Scope top_ = builder_.Top();

 private:
  Graph graph_;
};

// A delta net, then a gated convolution.
class RandomRecurrent : public RandomLayers {
 public:
  RandomRecurrent(WeightType type, int hidden, const ScanSpec& scan) : RandomLayers(type, hidden) {
    const int values = scan.value_heads * scan.value_size;
    const int channels = 2 * scan.key_heads * scan.key_size + values;
    Value x = Embed("tokens", vocabulary_, hidden);
    const Value normed = RmsNorm(x, "norm");
    const Value inputs = Linear(normed, "qkv", channels);
    const Value gate = Linear(normed, "gate", values).Activate({Activation::kSilu});
    const Value decays = Linear(normed, "alpha", scan.value_heads);
    const Value strengths = Linear(normed, "beta", scan.value_heads);
    const Value mixed =
        top_.Convolve(inputs, Matrix("conv", channels, 4, WeightType::kF32), 4).Activate({Activation::kSilu});
    for (int head = 0; head < scan.value_heads; ++head) rates_.push_back(-0.02F * static_cast<float>(1 + head * head));
    tensors["rates"] = {
        "rates", 1, scan.value_heads, WeightType::kF32, WeightType::kF32, std::as_bytes(std::span(rates_))};
    const Value recalled = top_.DeltaScan(mixed, decays, strengths, "rates", Vector("step", scan.value_heads), scan);
    x += Linear(RmsNorm(recalled, "head_norm", scan.value_size) * gate, "out", hidden);

    Vector("in", 3 * hidden, ".bias");
    Vector("short", hidden, ".bias");
    const std::vector<Value> parts =
        top_.Linears(RmsNorm(x, "norm2"), Matrix("in", 3 * hidden, hidden), {hidden, hidden, hidden});
    x += Linear(parts[1] * top_.Convolve(parts[0] * parts[2], Matrix("short", hidden, 3, WeightType::kF32), 3), "out2",
                hidden);
    Finish(Linear(x, "logits", vocabulary_));
  }

 private:
  Floats rates_;
};

// The router reads the embedding, so that every back end chooses the same experts.
class RandomExperts : public RandomLayers {
 public:
  enum Storage : uint8_t { kStacked, kJoined, kSeparate };

  RandomExperts(WeightType type, WeightType up_type, int hidden, int count, const ExpertsSpec& spec, Storage storage)
      : RandomLayers(type, hidden) {
    const auto matrices = [&](const std::string& role, int rows, int columns, WeightType of_type) {
      if (storage != kSeparate) Matrix("ffn_" + role + "_exps", count * rows, columns, of_type);
      for (int i = 0; storage == kSeparate && i < count; ++i)
        Matrix(Concat("ffn_", role, ".", i), rows, columns, of_type);
    };
    if (storage == kJoined) {
      matrices("gate_up", 2 * spec.intermediate, hidden, type);
      Vector("ffn_down_exps", count, ".scale");
    } else {
      matrices("gate", spec.intermediate, hidden, type);
      matrices("up", spec.intermediate, hidden, up_type);
    }
    matrices("down", hidden, spec.intermediate, type);
    Value x = Embed("tokens", vocabulary_, hidden);
    const Value normed = RmsNorm(x, "norm");
    x += top_.Experts(normed, top_.Linear(normed, Matrix("router", count, hidden, WeightType::kF32), count), spec);
    Finish(Linear(x, "logits", vocabulary_));
  }
};

// A window beside full attention, with two head sizes, norms on heads, a shared state and a table that stays on disk.
class RandomWindows : public RandomLayers {
 public:
  RandomWindows(WeightType type, int hidden, int head) : RandomLayers(type, hidden) {
    const RopeSpec local = {.head_size = head, .frequencies = {1, 0.1F, 0.01F}};
    const RopeSpec global = {.head_size = 2 * head};
    Value x = Embed("tokens", vocabulary_, hidden) * 3;
    const Value extra = Embed("extra", vocabulary_, 2 * hidden, {.on_disk = true});
    const auto attend = [&](const std::string& name, Value queries, const RopeSpec& rope, Value memory) {
      const Value turned = RmsNorm(queries, name + "q_norm", rope.head_size).Rope(rope);
      return turned.Attend(memory, {queries.features() / rope.head_size, 0.2F});
    };

    Value normed = RmsNorm(x, "norm");
    const std::vector<Value> both = top_.Linears(normed, Matrix("q", 8 * head, hidden), {head, head}, 4);
    const Value keys = Linear(normed, "k", 2 * head);
    const Value values = Linear(normed, "v", 2 * head);
    const Value window =
        RmsNorm(keys, "k_norm", head).Rope(local).Remember(values.Normalise(kEpsilon, head), {2, head, 70});
    const Value gated = attend("", both[0], local, window) * both[1].Activate({Activation::kSigmoid});
    x += RmsNorm(Linear(gated, "out", hidden), "post_norm");

    normed = RmsNorm(x, "norm2");
    const Value queries = Linear(normed, "q2", 4 * head);
    const Value shared = Linear(normed, "kv2", 2 * head);
    const Value full =
        RmsNorm(shared, "k_norm2", 2 * head).Rope(global).Remember(shared.Normalise(kEpsilon, 2 * head), {1, 2 * head});
    x += Linear(attend("2", queries, global, full), "out2", hidden);
    x += Linear(attend("3", Linear(x, "q3", 2 * head), local, window), "out3", hidden);
    x += Linear(x, "extra_gate", hidden).Activate({Activation::kGeluTanh}) * extra.Slice(hidden, hidden);
    Finish(Linear(x, "logits", vocabulary_).Activate({Activation::kTanh, 5}));
  }
};

class RandomEncoder : public RandomLayers {
 public:
  RandomEncoder(WeightType type, int hidden, int head, int positions = 1024) : RandomLayers(type, hidden) {
    const auto layer_norm = [&](Value x, const std::string& name) {
      return top_.LayerNorm(x, Vector(Vector(name, hidden), hidden, ".bias"), kEpsilon);
    };
    Value x = Embed("tokens", vocabulary_, hidden);
    x += Embed("positions", positions, hidden, {EmbedSpec::kPosition});
    x = layer_norm(x + Embed("segments", 2, hidden, {EmbedSpec::kSegment}), "norm");
    for (const std::string layer : {"0.", "1."}) {
      const Value queries = Linear(x, layer + "q", 3 * head);
      const Value keys = Linear(x, layer + "k", 3 * head);
      const Value values = Linear(x, layer + "v", 3 * head);
      const Value memory = keys.Rope({head}).Remember(values, {.heads = 3, .head_size = head, .causal = false});
      x = layer_norm(x + Linear(queries.Rope({head}).Attend(memory, {3, 0.1F}), layer + "out", hidden), layer + "norm");
      x += Linear(Linear(x, layer + "up", 2 * hidden).Activate({Activation::kGelu}), layer + "down", hidden);
    }
    Finish(x);
  }
};

}  // namespace lodger::testing
