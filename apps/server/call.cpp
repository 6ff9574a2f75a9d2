#include "server/call.h"

#include "common/output.h"
#include "common/text.h"

namespace lodger::app::server {

Call::Call(const Exchange& exchange, Workload& workload, std::string_view route)
    : exchange_(exchange), workload_(workload), route_(route) {}

void Workload::RefuseIfDraining() const {
  if (draining) throw ApiError(503, "The server is shutting down.");
}

void Call::Admit() {
  workload_.RefuseIfDraining();
  size_t active = workload_.active;
  do {
    if (active >= workload_.max_requests) {
      throw ApiError(429, "The server is at its limit of " + Grouped(active) + " requests at once. Try again shortly.",
                     "", "rate_limit_exceeded");
    }
  } while (!workload_.active.compare_exchange_weak(active, active + 1));
  admitted_ = true;
  workload_.metrics.Add(Metric::kActiveRequests, "", 1);
  workload_.RefuseIfDraining();  // again, so that a drain that sees no active request has missed none
}

void Call::Check() const {
  if (exchange_.ClientLeft()) throw ApiError(kClientLeft, "The client closed the connection.");
  if (Clock::now() - start_ < workload_.timeout) return;
  const double limit = std::chrono::duration<double>(workload_.timeout).count();
  throw ApiError(
      504, "The request ran past the limit of " + JsonNumber(limit) + " seconds. Ask for less, or raise --timeout.", "",
      "timeout");
}

const ServedModel& Call::Choose(const std::optional<std::string>& name, std::string_view task) {
  served_ = &workload_.pool.Find(name, task);
  return *served_;
}

const Model& Call::model() {
  const auto load = [this](const Model& model) {
    model.Load();
    Note("Loaded " + served_->id + ".");
  };
  if (!lease_) lease_ = workload_.pool.Acquire(*served_, [this] { Check(); }, load);
  return *lease_;
}

void Call::Count(Metric metric, double value) const {
  workload_.metrics.Add(metric, Label("model", served_->id), value);
}

ApiError Call::Fail() const {
  ApiError error = CurrentError();
  if (error.code == kDeviceFailed && lease_) {
    Note(error.what());
    workload_.pool.MarkFailed(*served_);
  }
  return error;
}

void Call::End(int status) noexcept {
  if (std::exchange(ended_, true)) return;
  lease_.reset();
  if (admitted_) --workload_.active;
  try {
    const std::string route = Label("route", route_);
    workload_.metrics.Add(Metric::kRequests, route + "," + Label("status", std::to_string(status)), 1);
    if (admitted_) workload_.metrics.Add(Metric::kActiveRequests, "", -1);
    if (admitted_) workload_.metrics.Add(Metric::kRequestSeconds, route, seconds());
    if (status == 500) Note("A request to " + std::string(route_) + " failed with status 500; its response says why.");
  } catch (const std::bad_alloc&) {
    // One request goes uncounted.
  }
}

}  // namespace lodger::app::server
