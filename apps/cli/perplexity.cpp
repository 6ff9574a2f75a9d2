// The text is cut into whole windows. Each is read from an empty context, with BOS in place of its first token if the
// model uses one, and the tokens after its middle are scored. That is llama.cpp's method, so the figures compare.
#include <algorithm>
#include <cmath>
#include <memory>
#include <span>

#include "cli/commands.h"
#include "cli/input.h"
#include "cli/library.h"
#include "cli/locate.h"
#include "common/output.h"
#include "common/text.h"

namespace lodger::app {
namespace {

constexpr const char* kDefaultWindow = "512";
constexpr size_t kSmallestWindow = 3;
// A window with more logits than this is scored in slices, and each slice reads the window from its start.
constexpr size_t kSliceBytes = size_t{512} << 20;

using Row = std::span<const float>;

// Stays in the library's buffer, which Model::Logits would copy.
class Logits {
 public:
  Logits(const Model& model, std::span<const int32_t> ids, size_t first) : rows_(ids.size() - first) {
    lodger_buffer* buffer = nullptr;
    internal::Check(lodger_logits(model.handle(), ids.data(), ids.size(), first, &buffer));
    buffer_.reset(buffer);
  }

  Row operator[](size_t row) const {
    const size_t width = lodger_buffer_size(buffer_.get()) / sizeof(float) / rows_;
    return {static_cast<const float*>(lodger_buffer_data(buffer_.get())) + row * width, width};
  }

 private:
  size_t rows_;
  std::unique_ptr<lodger_buffer, void (*)(lodger_buffer*)> buffer_{nullptr, lodger_buffer_free};
};

double LogSumExp(Row logits) {
  const float top = *std::max_element(logits.begin(), logits.end());
  double sum = 0;
  for (const float logit : logits) sum += std::exp(logit - top);
  return top + std::log(sum);
}

// KL(reference || model).
double Divergence(Row reference, Row model, double model_log_sum) {
  const float top = *std::max_element(reference.begin(), reference.end());
  double sum = 0;
  double gap = 0;
  for (size_t i = 0; i < reference.size(); ++i) {
    const double weight = std::exp(reference[i] - top);
    sum += weight;
    gap += weight * (static_cast<double>(reference[i]) - model[i]);
  }
  return gap / sum + (model_log_sum - (top + std::log(sum)));
}

struct Mean {
  double count = 0;
  double sum = 0;
  double squares = 0;

  void Add(double sample) {
    count += 1;
    sum += sample;
    squares += sample * sample;
  }
  double Value() const { return sum / count; }
  double StandardError() const { return std::sqrt(std::max(0.0, squares / count - Value() * Value()) / (count - 1)); }
};

struct Scores {
  Mean surprise;
  Mean divergence;
};

// Scores ids[first + 1] and those after it.
void ScoreSlice(const Model& model, const std::optional<Model>& against, std::span<const int32_t> ids, size_t first,
                Scores& scores) {
  const std::span<const int32_t> read = ids.first(ids.size() - 1);
  const Logits logits(model, read, first);
  std::optional<Logits> reference;
  if (against) reference.emplace(*against, read, first);
  for (size_t row = 0; row < read.size() - first; ++row) {
    const Row values = logits[row];
    const double log_sum = LogSumExp(values);
    scores.surprise.Add(log_sum - values[ids[first + row + 1]]);
    if (reference) scores.divergence.Add(Divergence((*reference)[row], values, log_sum));
  }
  if (!std::isfinite(scores.surprise.sum + scores.divergence.sum)) {
    throw Failure("The logits are not all numbers. The weights are probably damaged; download them again.");
  }
}

Scores ScoreWindows(const Model& model, const std::optional<Model>& against, const Json& description,
                    const std::vector<int32_t>& ids) {
  const size_t size = description["context"].Count();
  const size_t windows = ids.size() / size;
  const size_t rows = std::max<size_t>(1, kSliceBytes / (description["vocabulary"].Count() * sizeof(float)));
  Progress progress("Scoring");
  Scores scores;
  for (size_t index = 0; index < windows; ++index) {
    std::vector<int32_t> window(&ids[index * size], &ids[index * size] + size);
    if (description["add_bos"].Flag()) window[0] = ids[0];
    for (size_t first = size / 2; first + 1 < size; first += rows) {
      const size_t end = std::min(size, first + rows + 1);
      ScoreSlice(model, against, std::span(window).first(end), first, scores);
      progress.Update(static_cast<double>(index * size + end) / static_cast<double>(windows * size),
                      "perplexity " + Fixed(std::exp(scores.surprise.Value()), 3));
    }
  }
  return scores;
}

// The other model runs as it is stored, so that --quant, --kv and --lora are what gets measured.
Model OpenOther(Arguments arguments, const Json& description, const std::string& text,
                const std::vector<int32_t>& ids) {
  const std::string both = arguments.model + " and " + *arguments.against;
  arguments.model = *arguments.against;
  arguments.lora.clear();
  arguments.quant.reset();
  arguments.kv.reset();
  Model other = OpenModel(arguments, hub::Need::kWeights);
  const uint64_t ours = description["vocabulary"].Count();
  const uint64_t theirs = Load(other)["vocabulary"].Count();
  if (ours != theirs) {
    throw Failure(both + " have different vocabularies, of " + Grouped(ours) + " and " + Grouped(theirs) +
                  " tokens, so they cannot be compared.");
  }
  if (other.Tokenize(text, LODGER_TOKENS_ADD_BOS) != ids) {
    throw Failure(both + " have different vocabularies: they give this text other ids, so they cannot be compared.");
  }
  return other;
}

void Report(const Scores& scores, size_t windows, size_t size, bool json) {
  const double perplexity = std::exp(scores.surprise.Value());
  const double error = perplexity * scores.surprise.StandardError();
  const auto count = static_cast<uint64_t>(scores.surprise.count);
  const bool compared = scores.divergence.count > 0;
  if (json) {
    return PrintJson(JsonObject()
                         .Add("perplexity", JsonNumber(perplexity))
                         .Add("perplexity_error", JsonNumber(error))
                         .Add("tokens", std::to_string(count))
                         .Add("windows", std::to_string(windows))
                         .Add("context", std::to_string(size))
                         .Add("kl", compared ? JsonNumber(scores.divergence.Value()) : "null")
                         .Add("kl_error", compared ? JsonNumber(scores.divergence.StandardError()) : "null")
                         .Dump());
  }
  std::vector<std::vector<std::string>> rows = {{"Perplexity", Fixed(perplexity, 4) + " +/- " + Fixed(error, 4)}};
  if (compared) {
    const Mean& kl = scores.divergence;
    rows.push_back({"KL divergence", Fixed(kl.Value(), 6) + " +/- " + Fixed(kl.StandardError(), 6)});
  }
  rows.push_back({"Scored", Grouped(count) + " tokens in " + Grouped(windows) + " windows of " + Grouped(size)});
  Print(Table(rows));
}

}  // namespace

void PerplexityCommand(const Arguments& arguments) {
  Arguments windowed = arguments;
  windowed.context = arguments.context.value_or(kDefaultWindow);
  std::string text = ReadText(*arguments.file);
  if (text.ends_with('\n')) text.pop_back();

  const Model model = OpenModel(windowed, hub::Need::kWeights);
  const Json description = Load(model);
  const size_t size = description["context"].Count();
  if (size < kSmallestWindow) throw UsageError("--context must be at least 3, or no token is scored.");
  const std::vector<int32_t> ids = model.Tokenize(text, LODGER_TOKENS_ADD_BOS);
  if (ids.size() < 2 * size) {
    throw Failure(SourceName(*arguments.file) + " is too short: it has " + Grouped(ids.size()) +
                  " tokens, and two windows need " + Grouped(2 * size) + ". Give more text, or a smaller --context.");
  }
  if (static_cast<uint64_t>(*std::max_element(ids.begin(), ids.end())) >= description["vocabulary"].Count()) {
    throw Failure("The tokenizer of " + arguments.model + " gives ids that its weights do not have.");
  }
  std::optional<Model> against;
  if (arguments.against) against.emplace(OpenOther(windowed, description, text, ids));
  Report(ScoreWindows(model, against, description, ids), ids.size() / size, size, arguments.json);
}

}  // namespace lodger::app
