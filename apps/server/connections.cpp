#include "server/connections.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

namespace lodger::app::server {
namespace {

constexpr std::chrono::milliseconds kLookAgain{20};

}  // namespace

// Threads are used again and never end, because cpp-httplib has thread-local objects, and MinGW runs their destructors
// on storage that it has already freed. So they share the ownership of this.
struct Connections::State {
  void Work() {
    std::unique_lock lock(mutex);
    while (true) {
      arrived.wait(lock, [this] { return !waiting.empty(); });
      Connection* connection = waiting.front();
      waiting.pop_front();
      lock.unlock();
      try {
        connection->Serve();
      } catch (const std::exception&) {
        // Memory ran out where no response can be made. Closing tells the client.
      }
      lock.lock();
      std::erase_if(open, [&](const auto& other) { return other.get() == connection; });
      left.notify_all();
    }
  }

  void DropSlowest() const {
    Connection* slowest = nullptr;
    for (const auto& connection : open) {
      if (connection->phase() == Connection::Phase::kWorking) continue;
      if (slowest == nullptr || connection->phase_start() < slowest->phase_start()) slowest = connection.get();
    }
    if (slowest != nullptr) slowest->Drop();
  }

  size_t limit = 0;
  std::mutex mutex;
  std::condition_variable arrived;
  std::condition_variable left;
  std::vector<std::unique_ptr<Connection>> open;
  std::deque<Connection*> waiting;  // for a thread
  size_t threads = 0;
};

Connections::Connections(size_t limit) : state_(std::make_shared<State>()) {
  state_->limit = limit;
  state_->open.reserve(limit);
}

void Connections::Add(std::unique_ptr<Connection> connection) {
  std::unique_lock lock(state_->mutex);
  while (state_->open.size() >= state_->limit) {
    state_->DropSlowest();
    state_->left.wait_for(lock, kLookAgain);
  }
  if (state_->threads == state_->open.size()) {
    try {
      std::thread([state = state_] { state->Work(); }).detach();
    } catch (const std::system_error&) {
      return state_->DropSlowest();  // the system has no more threads, so one is freed for the client's next try
    }
    ++state_->threads;
  }
  state_->waiting.push_back(connection.get());
  state_->open.push_back(std::move(connection));
  state_->arrived.notify_one();
}

void Connections::DropSlowest() {
  const std::lock_guard lock(state_->mutex);
  state_->DropSlowest();
}

void Connections::Finish() {
  std::unique_lock lock(state_->mutex);
  while (!state_->open.empty()) {
    for (const auto& connection : state_->open) {
      if (connection->phase() == Connection::Phase::kListening) connection->Drop();
    }
    state_->left.wait_for(lock, kLookAgain);
  }
}

}  // namespace lodger::app::server
