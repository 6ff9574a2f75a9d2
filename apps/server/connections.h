// A thread for each connection, and a bound on their number that idle and slow clients cannot use up.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

#include "server/http.h"

namespace lodger::app::server {

class Connection {
 public:
  enum class Phase { kListening, kWorking, kAnswering };

  virtual ~Connection() = default;

  // Answers requests until the client leaves, or Drop is called.
  virtual void Serve() = 0;
  // Makes Serve return soon. Any thread may call it.
  virtual void Drop() = 0;

  Phase phase() const { return phase_; }
  Clock::time_point phase_start() const { return phase_start_; }

 protected:
  void Enter(Phase phase) {
    phase_start_ = Clock::now();
    phase_ = phase;
  }

 private:
  std::atomic<Phase> phase_ = Phase::kListening;
  std::atomic<Clock::time_point> phase_start_ = Clock::now();
};

class Connections {
 public:
  explicit Connections(size_t limit);

  // At the limit, it first drops the connection that has kept the server waiting longest.
  void Add(std::unique_ptr<Connection> connection);
  // For when the system's limit on descriptors is the lower one.
  void DropSlowest();
  // Returns when all are gone. Each is dropped as soon as it owes no response.
  void Finish();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace lodger::app::server
