#include "server/metrics.h"

#include "common/json.h"

namespace lodger::app::server {
namespace {

struct MetricName {
  std::string_view name;
  std::string_view type;
  std::string_view help;
};

constexpr std::array<MetricName, static_cast<size_t>(Metric::kCount)> kMetricNames = {{
    {"lodger_requests_total", "counter", "Requests that have ended. Status 499 means that the client left."},
    {"lodger_requests_active", "gauge", "Requests that are waiting for a model or running on one."},
    {"lodger_request_seconds", "histogram", "Time from a request's headers to its end."},
    {"lodger_first_token_seconds", "histogram", "Time from a request's headers to its first token."},
    {"lodger_prompt_tokens_total", "counter", "Tokens in the prompts of finished replies and in embedded texts."},
    {"lodger_cached_tokens_total", "counter", "Prompt tokens that did not have to be computed."},
    {"lodger_generated_tokens_total", "counter", "Tokens generated."},
    {"lodger_model_loaded", "gauge", "Whether the model is in memory."},
    {"lodger_model_loads_total", "counter", "Times that the model was loaded."},
    {"lodger_replies_running", "gauge", "Replies that the model is working on."},
    {"lodger_replies_waiting", "gauge", "Replies that wait for a place or for memory."},
    {"lodger_state_bytes", "gauge", "Memory that holds contexts, running and cached."},
    {"lodger_state_limit_bytes", "gauge", "The most memory that contexts may take."},
    {"lodger_recomputed_tokens_total", "counter", "Tokens computed again for want of memory, since the model's load."},
}};

}  // namespace

std::string Label(std::string_view name, std::string_view value) {
  std::string label = std::string(name) + "=\"";
  for (const char c : value) {
    if (c == '\\' || c == '"' || c == '\n') label += '\\';
    label += c == '\n' ? 'n' : c;
  }
  return label + "\"";
}

void Metrics::Add(Metric metric, const std::string& labels, double value) {
  const std::lock_guard lock(mutex_);
  Series& series = series_[static_cast<size_t>(metric)][labels];
  series.sum += value;
  ++series.count;
  for (size_t i = 0; i < kBounds.size(); ++i) series.at_most[i] += value <= kBounds[i] ? 1 : 0;
}

void Metrics::Set(Metric metric, const std::string& labels, double value) {
  const std::lock_guard lock(mutex_);
  series_[static_cast<size_t>(metric)][labels].sum = value;
}

std::string Metrics::Text() const {
  const std::lock_guard lock(mutex_);
  std::string text;
  for (size_t index = 0; index < series_.size(); ++index) {
    const MetricName& metric = kMetricNames[index];
    const auto add = [&](std::string_view suffix, const std::string& labels, double value) {
      text.append(metric.name).append(suffix).append(labels.empty() ? "" : "{" + labels + "}");
      text.append(" " + JsonNumber(value) + "\n");
    };
    text.append("# HELP ").append(metric.name).append(" ").append(metric.help).append("\n");
    text.append("# TYPE ").append(metric.name).append(" ").append(metric.type).append("\n");
    for (const auto& [labels, series] : series_[index]) {
      if (metric.type != "histogram") {
        add("", labels, series.sum);
        continue;
      }
      for (size_t i = 0; i < kBounds.size(); ++i) {
        add("_bucket", labels + "," + Label("le", JsonNumber(kBounds[i])), static_cast<double>(series.at_most[i]));
      }
      add("_bucket", labels + "," + Label("le", "+Inf"), static_cast<double>(series.count));
      add("_sum", labels, series.sum);
      add("_count", labels, static_cast<double>(series.count));
    }
  }
  return text;
}

}  // namespace lodger::app::server
