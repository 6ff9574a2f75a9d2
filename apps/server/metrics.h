// Counts, in Prometheus' text format. Label values come from the server's own tables, never from a request.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

namespace lodger::app::server {

enum class Metric {
  kRequests,
  kActiveRequests,
  kRequestSeconds,
  kFirstTokenSeconds,
  kPromptTokens,
  kCachedTokens,
  kGeneratedTokens,
  kModelLoaded,
  kModelLoads,
  kRunningReplies,
  kWaitingReplies,
  kStateBytes,
  kStateLimitBytes,
  kRecomputedTokens,
  kCount
};

// name="value"
std::string Label(std::string_view name, std::string_view value);

class Metrics {
 public:
  // Adds to a counter or a gauge, or gives a histogram one observation.
  void Add(Metric metric, const std::string& labels, double value);
  void Set(Metric metric, const std::string& labels, double value);
  std::string Text() const;

 private:
  static constexpr std::array<double, 12> kBounds = {0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300};

  struct Series {
    double sum = 0;
    uint64_t count = 0;
    std::array<uint64_t, kBounds.size()> at_most{};
  };

  mutable std::mutex mutex_;
  std::array<std::map<std::string, Series>, static_cast<size_t>(Metric::kCount)> series_;
};

}  // namespace lodger::app::server
