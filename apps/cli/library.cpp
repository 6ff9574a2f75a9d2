#include "cli/library.h"

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "common/output.h"
#include "os/process.h"

namespace lodger::app {
namespace {

constexpr std::chrono::milliseconds kInterval{50};

class Watcher {
 public:
  Watcher(const Model& model, const std::string& label) : progress_(label), thread_([this, &model] { Run(model); }) {}
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;

  ~Watcher() {
    {
      const std::lock_guard lock(mutex_);
      done_ = true;
    }
    wake_.notify_one();
    thread_.join();
  }

 private:
  void Run(const Model& model) noexcept {
    try {
      std::unique_lock lock(mutex_);
      while (!wake_.wait_for(lock, kInterval, [this] { return done_; })) {
        if (os::InterruptPending()) return model.Close();
        progress_.Update(model.Progress());
      }
    } catch (const std::exception&) {
      // The work goes on without a progress bar, and reports its own errors.
    }
  }

  Progress progress_;
  std::mutex mutex_;
  std::condition_variable wake_;
  bool done_ = false;
  std::thread thread_;
};

}  // namespace

void Watch(const Model& model, const std::string& label, const std::function<void()>& work) {
  const os::InterruptScope interrupts;
  try {
    const Watcher watcher(model, label);
    work();
  } catch (const Error&) {
    os::ThrowIfInterrupted();
    throw;
  }
  os::ThrowIfInterrupted();
}

Json Load(const Model& model) {
  Watch(model, "Loading", [&] { WithFlags([&] { model.Load(); }); });
  const Json description = Json::Parse(model.Describe(R"({"brief":true})"), "The model's description");
  for (const Json& warning : description["warnings"].Items()) Note(warning.Text());
  return description;
}

std::string RenderWithoutModel(const std::string& request) {
  return internal::Fetch<std::string>(lodger_render_prompt, lodger_model{0}, request.data(), request.size());
}

}  // namespace lodger::app
