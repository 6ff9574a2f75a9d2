#include "cli/library.h"

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "common/output.h"
#include "common/text.h"
#include "os/process.h"

namespace lodger::app {
namespace {

constexpr std::chrono::milliseconds kInterval{50};
constexpr std::string_view kOptionKeys =
    "threads context quant kv cache_dir gpu_memory state_memory lora lora_scale draft draft_quant speculate "
    "max_tokens temperature top_k top_p min_p repeat_penalty presence_penalty frequency_penalty logit_bias seed stop "
    "ignore_eos top_logprobs think on_full schema grammar regex tools tool_choice parallel_tool_calls "
    "prompt generate depth parallel repeat truncate prompt_name";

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

std::string Unbroken(const std::function<std::string()>& call) {
  const os::InterruptScope interrupts;
  std::string result = call();
  os::ThrowIfInterrupted();
  return result;
}

Json BriefDescription(const Model& model) {
  return Json::Parse(Unbroken([&] { return model.Describe(R"({"brief":true})"); }), "The model's description");
}

void NoteWarnings(const Json& description) {
  for (const Json& warning : description["warnings"].Items()) Note(warning.Text());
}

Json Load(const Model& model) {
  Watch(model, "Loading", [&] { WithFlags([&] { model.Load(); }); });
  const Json description = BriefDescription(model);
  if (const std::string task = description["task"].Text(); task == "embed" || task == "rerank") {
    throw UsageError("This model's task is to " + task + ", so it cannot generate. Use `lodger " + task + "`.");
  }
  NoteWarnings(description);
  return description;
}

std::string WithFlagNames(std::string message) {
  for (const std::string& key : Split(kOptionKeys, ' ')) {
    const std::string quoted = JsonString(key);
    const size_t at = message.find(quoted);
    if (at >= message.find(", not ")) continue;  // the rest quotes the user's own value
    message.replace(at, quoted.size(), "--" + Join(Split(key == "top_logprobs" ? "logprobs" : key, '_'), "-"));
  }
  return message;
}

std::string RenderWithoutModel(const std::string& request) {
  return internal::Fetch<std::string>(lodger_render_prompt, lodger_model{0}, request.data(), request.size());
}

}  // namespace lodger::app
