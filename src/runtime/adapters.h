// A model's LoRA adapters, by name.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "formats/adapter_files.h"
#include "plan/adapter.h"
#include "runtime/adapter_use.h"

namespace lodger {

class Engine;
struct Blueprint;

// One entry of the option "lora".
struct AdapterSource {
  static constexpr size_t kMaxCount = 256;
  static constexpr size_t kMaxNameBytes = 256;
  static constexpr double kMaxScale = 100;

  std::string path;
  std::string name;
  double scale = 1;

  static AdapterSource Parse(const Json& entry);
  static std::vector<AdapterSource> ParseAll(const Json& option);
};

struct AdapterChoice {
  AdapterUse use;
  std::string name;          // empty for the base
  uint64_t fingerprint = 0;  // of the adapter's values; 0 for the base
};

// Any thread may make any call. None is ever taken away, so a number means one adapter for as long as state is kept.
class Adapters {
 public:
  // Reads those that the model is opened with.
  Adapters(const std::vector<AdapterSource>& sources, const ModelFiles& files, const Blueprint& blueprint);
  ~Adapters();

  // With an engine, it is also loaded. If that fails, or handing its description to `describe`, it is not added.
  void Add(const AdapterSource& source, const ModelFiles& files, const Blueprint& blueprint, Engine* engine,
           const std::function<void(const Json&)>& describe);
  // By a request's "lora" and "lora_scale".
  AdapterChoice Choose(const Json& request) const;
  // Loads those that the engine does not have yet. It must run the blueprint's plan, and must not outlive this.
  void LoadInto(Engine& engine, const Blueprint& blueprint);
  void LoadInto(Engine& engine, const Blueprint& blueprint, int32_t number);

  Json Describe(Json::Array& warnings) const;
  uint64_t bytes() const;  // of all their matrices

 private:
  struct Entry;

  size_t size() const;
  Entry& at(size_t number) const;
  std::string Names() const;  // needs the lock
  static void Load(Entry& entry, int32_t number, Engine& engine, const Blueprint& blueprint);

  std::mutex adding_;  // held for the whole of an addition, which takes long
  mutable std::mutex mutex_;
  std::vector<std::unique_ptr<Entry>> entries_;
  size_t opened_with_ = 0;
};

}  // namespace lodger
