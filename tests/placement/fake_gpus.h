// A machine with whatever GPUs a test wants. They compute on the CPU, and fail on cue.
#pragma once

#include <list>

#include "backend/gpu_roster.h"
#include "backend/harness.h"

namespace lodger::testing {

inline Plan PlanOf(const RandomModel& model) {
  return MakePlan(model.Build(), {.context = 1024, .max_outputs = 256}, [](const Step&) { return true; });
}

struct Faults {
  std::optional<ErrorCode> opening;
  std::optional<ErrorCode> compiling;
  std::optional<ErrorCode> in_use;
  bool wrong = false;
  std::function<void()> before_compiling;
  // What was seen.
  int calls = 0;
  int compiles = 0;
  std::array<int32_t, kStateKinds> reserved = {};

  static void Raise(std::optional<ErrorCode> code) {
    if (code) Fail(*code, "Injected.");
  }
};

class FaultyExecutable final : public Executable {
 public:
  FaultyExecutable(std::unique_ptr<Executable> real, Faults& faults) : real_(std::move(real)), faults_(faults) {}

  void AllocateBlock(StateKind kind, int32_t block) override { Use().AllocateBlock(kind, block); }
  void FreeBlock(StateKind kind, int32_t block) noexcept override { Touch().FreeBlock(kind, block); }
  void CopyBlock(StateKind kind, int32_t from, int32_t to) override { Use().CopyBlock(kind, from, to); }
  void ReserveBlocks(StateKind kind, int32_t count) override {
    Use();
    faults_.reserved[static_cast<size_t>(kind)] = count;
  }
  std::string StateLayout() const override { return "fake"; }
  size_t BlockBytes(StateKind kind) const override { return real_->BlockBytes(kind); }
  void ReadBlock(StateKind kind, int32_t block, std::span<std::byte> to) override { Use().ReadBlock(kind, block, to); }
  void WriteBlock(StateKind kind, int32_t block, std::span<const std::byte> from) override {
    Use().WriteBlock(kind, block, from);
  }
  void LoadAdapter(int32_t number, const Adapter& adapter) override { Use().LoadAdapter(number, adapter); }
  void UnloadAdapter(int32_t number) noexcept override { Touch().UnloadAdapter(number); }
  bool Execute(std::span<const Run> runs, const ExecuteOptions& options) override {
    return Use().Execute(runs, options);
  }
  std::span<const float> Output(int32_t index) const override { return Use().Output(faults_.wrong ? 0 : index); }
  void Trim() noexcept override { Touch().Trim(); }
  Json Describe() const override { return Json::Object(); }

 private:
  Executable& Touch() const noexcept {
    ++faults_.calls;
    return *real_;
  }
  Executable& Use() const {
    Faults::Raise(faults_.in_use);
    return Touch();
  }

  std::unique_ptr<Executable> real_;
  Faults& faults_;
};

struct FakeGpu {
  gpu::DeviceInfo info;
  std::string refusal;
  uint64_t free_bytes = uint64_t{8} << 30;
  Faults faults;
  std::string plainer_kernels;
};

// It takes commands and does nothing.
class InertDevice final : public gpu::Device {
 public:
  explicit InertDevice(const FakeGpu& fake, std::vector<gpu::Launch>* launches = nullptr)
      : fake_(fake), launches_(launches) {}

  const gpu::DeviceInfo& info() const override { return fake_.info; }
  uint64_t FreeBytes() override { return fake_.free_bytes; }
  std::unique_ptr<gpu::Buffer> Allocate(size_t bytes, gpu::Memory memory) override {
    return std::make_unique<Zeros>(memory == gpu::Memory::kDevice ? 0 : bytes);
  }
  std::unique_ptr<gpu::Program> Record(std::span<const gpu::Command> commands) override {
    for (const gpu::Command& command : commands) {
      const auto* launch = std::get_if<gpu::Launch>(&command);
      if (launch != nullptr && launches_ != nullptr) launches_->push_back(*launch);
    }
    return std::make_unique<Nothing>();
  }

 private:
  struct Zeros final : gpu::Buffer {
    explicit Zeros(size_t size) : bytes(size) {}
    std::byte* host() const override { return bytes.empty() ? nullptr : bytes.data(); }
    mutable std::vector<std::byte> bytes;
  };
  struct Nothing final : gpu::Program {
    void Submit() override {}
    void Wait() override {}
  };

  const FakeGpu& fake_;
  std::vector<gpu::Launch>* launches_;
};

class FakeMachine {
 public:
  FakeMachine() {
    system.interfaces = {{"cuda", "CUDA", true, false, [this] { return Find("cuda"); }},
                         {"vulkan", "Vulkan", true, true, [this] { return Find("vulkan"); }}};
    system.make_backend = [this](gpu::GpuOptions options) {
      const auto is_it = [&](const FakeGpu& fake) { return fake.info.name == options.info.name; };
      return std::make_unique<FakeBackend>(std::ranges::find_if(gpus_, is_it)->faults, std::move(options));
    };
    system.self_test = false;
  }

  FakeGpu& Add(const std::string& name, gpu::DeviceKind kind = gpu::DeviceKind::kDiscrete, uint64_t gigabytes = 8) {
    return gpus_.emplace_back(FakeGpu{{.name = name,
                                       .product = "Fake",
                                       .identity = name,
                                       .kind = kind,
                                       .memory_bytes = gigabytes << 30,
                                       .max_buffer_bytes = uint64_t{1} << 30}});
  }

  GpuSystem system;
  std::vector<std::string> searches;
  std::function<void()> while_searching;

 private:
  class FakeBackend final : public Backend {
   public:
    FakeBackend(Faults& faults, gpu::GpuOptions options) : faults_(faults), options_(std::move(options)) {}
    Json Describe() const override { return Json::Object{{"device", options_.info.name}}; }
    bool Accepts(const Step& /*step*/) const override { return true; }
    std::unique_ptr<Executable> Compile(const Plan& plan, Progress& progress) const override {
      ++faults_.compiles;
      options_.open();
      if (faults_.before_compiling) faults_.before_compiling();
      Faults::Raise(faults_.compiling);
      return std::make_unique<FaultyExecutable>(Cpu()->Compile(plan, progress), faults_);
    }

   private:
    Faults& faults_;
    gpu::GpuOptions options_;
  };

  gpu::Survey Find(const std::string& interface) {
    searches.push_back(interface);
    if (while_searching) while_searching();
    gpu::Survey survey = {.absence = "There is no driver."};
    for (const FakeGpu& fake : gpus_) {
      const auto open = [&fake](const std::optional<std::string>&) {
        Faults::Raise(fake.faults.opening);
        return std::make_unique<InertDevice>(fake);
      };
      if (!fake.info.name.starts_with(interface)) continue;
      survey.devices.push_back({fake.info, fake.refusal, open, fake.plainer_kernels});
    }
    return survey;
  }

  std::list<FakeGpu> gpus_;
};

}  // namespace lodger::testing
