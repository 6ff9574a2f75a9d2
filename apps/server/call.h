// One request, from its headers to its end: its place among the others, its model and its deadline.
#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <string_view>

#include "server/api_error.h"
#include "server/http.h"
#include "server/metrics.h"
#include "server/model_pool.h"

namespace lodger::app::server {

// What the calls share.
struct Workload {
  ModelPool& pool;
  Metrics& metrics;
  size_t max_requests;
  Clock::duration timeout;
  std::atomic<size_t> active = 0;
  std::atomic<bool> draining = false;

  void RefuseIfDraining() const;
};

class Call {
 public:
  Call(const Exchange& exchange, Workload& workload, std::string_view route);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() { End(kClientLeft); }

  // These throw ApiError.
  // Takes one of the places for requests that use a model.
  void Admit();
  // Fails once the client has left or the time is up.
  void Check() const;
  const ServedModel& Choose(const std::optional<std::string>& name, std::string_view task);
  // The chosen model, loaded if need be. It stays so until End.
  const Model& model();
  // The chosen model without its weights.
  ModelPool::Lease tokenizer() const { return workload_.pool.AcquireTokenizer(*served_); }

  const ServedModel& served() const { return *served_; }
  // Adds to one of the chosen model's metrics.
  void Count(Metric metric, double value) const;
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

  // Inside a catch block: the error for the client. After that of a device, the model will be loaded anew.
  ApiError Fail() const;
  // Gives up the model and the place, before the last bytes are sent, so that the client's next request finds them
  // free. Only the first call counts.
  void End(int status) noexcept;

 private:
  const Exchange& exchange_;
  Workload& workload_;
  std::string_view route_;
  Clock::time_point start_ = Clock::now();
  const ServedModel* served_ = nullptr;
  ModelPool::Lease lease_;
  bool admitted_ = false;
  bool ended_ = false;
};

}  // namespace lodger::app::server
