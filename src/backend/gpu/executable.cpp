#include "backend/gpu/executable.h"

#include <algorithm>
#include <chrono>
#include <cstring>

#include "backend/gpu/lowering.h"
#include "backend/gpu/outputs.h"
#include "backend/gpu/state_store.h"
#include "platform/cpu.h"

namespace lodger::gpu {
namespace {

constexpr size_t kMostReplays = 64;

int64_t WidestTable(const Plan& plan) {
  int64_t columns = 0;
  for (const Step& step : plan.steps) {
    if (const auto* embed = std::get_if<EmbedStep>(&step.work)) columns = std::max(columns, embed->table->columns);
  }
  return columns;
}

class GpuExecutable final : public Executable {
 public:
  GpuExecutable(const Plan& plan, const GpuOptions& options, Progress& progress)
      : plan_(plan),
        threads_(options.threads),
        tenancy_(options.open(), options.memory_limit),
        layout_(plan, tenancy_.info()),
        state_(tenancy_, layout_.state_parts),
        batch_(plan.options),
        table_(plan),
        reader_(WidestTable(plan)),
        embedding_(WidestTable(plan)),
        outputs_(std::make_unique<Outputs>(plan, tenancy_, arena_, read_back_)) {
    const WorkSizes work = WorkSizesOf(plan, layout_, tenancy_.info());
    batch_buffer_ = tenancy_.Allocate(work.table_bytes, Memory::kDevice);
    upload_ = tenancy_.Allocate(work.upload_bytes, Memory::kUpload);
    GrowArena(work.arena_words);
    const std::vector<float> constants = layout_.Constants();
    constants_ = tenancy_.Allocate(constants.size() * kWordBytes, Memory::kDevice);
    tenancy_.Upload(std::as_bytes(std::span(constants)), constants_);
    slabs_ = layout_.weights.Upload(tenancy_, threads_, progress);
    progress.Report(1);
  }

  void AllocateBlock(StateKind kind, int32_t block) override {
    if (block < state_.capacity(kind)) return;
    state_.RequireRoom(kind, block + 1);
    replays_.clear();
    state_.Grow(kind, block + 1);
  }
  void ReserveBlocks(StateKind kind, int32_t count) override {
    if (count <= state_.capacity(kind)) return;
    replays_.clear();
    state_.Reserve(kind, count);
  }
  void FreeBlock(StateKind /*kind*/, int32_t /*block*/) noexcept override {}
  void CopyBlock(StateKind kind, int32_t from, int32_t to) override { state_.CopyBlock(kind, from, to); }

  std::string StateLayout() const override { return "gpu 1"; }
  size_t BlockBytes(StateKind kind) const override { return BlockBytesOf(layout_.state_parts, kind); }
  void ReadBlock(StateKind kind, int32_t block, std::span<std::byte> bytes) override {
    state_.Read(kind, block, bytes);
  }
  void WriteBlock(StateKind kind, int32_t block, std::span<const std::byte> bytes) override {
    state_.Write(kind, block, bytes);
  }
  void ErasePositions(StateKind kind, int32_t first, std::span<std::byte> bytes) const override {
    state_.ErasePositions(kind, first, bytes);
  }

  void LoadAdapter(int32_t number, const Adapter& adapter) override {
    UnloadAdapter(number);
    std::map<int32_t, LoadedAdapter> one;
    LoadedAdapter& loaded = one.try_emplace(number, plan_, adapter, tenancy_.info()).first->second;
    Progress progress;
    loaded.slabs = loaded.layout.weights.Upload(tenancy_, threads_, progress);
    adapters_.merge(one);
  }
  void UnloadAdapter(int32_t number) noexcept override {
    std::erase_if(replays_, [&](const auto& entry) { return std::ranges::count(entry.first.adapters, number) > 0; });
    adapters_.erase(number);
  }

  bool Execute(std::span<const Run> runs, const ExecuteOptions& options) override {
    batch_.Assign(runs);
    if (batch_.rows().empty()) return true;
    size_.Assign(plan_, runs, options);
    const Replay& replay = ReplayFor(size_);
    Stage(replay, options);
    try {
      if (!Play(replay, options)) return false;
    } catch (...) {
      replays_.clear();  // which waits for any that is under way
      throw;
    }
    int32_t outputs = 0;
    for (const Run& run : runs) outputs += run.outputs;
    outputs_->Arrive(outputs, size_.best ? std::optional(replay.found_offset) : std::nullopt);
    return true;
  }

  std::span<const float> Output(int32_t index) const override { return outputs_->Whole(index); }
  std::span<const Candidate> Best(int32_t index) const override { return outputs_->Best(index); }

  void Trim() noexcept override {
    ForgetRecordings();
    read_back_ = {};
  }

  std::optional<DeviceCounts> Counts() const override { return tenancy_.counts(); }
  Json Describe() const override { return Json::Object(); }

 private:
  struct Replay {
    std::vector<Tenancy::Recording> segments;
    std::vector<size_t> steps;  // of the segments
    std::vector<HostRows> host_rows;
    size_t found_offset = 0;
  };

  void ForgetRecordings() noexcept {
    replays_.clear();
    outputs_->Forget();
  }

  void GrowArena(uint64_t words) {
    Allocation larger = tenancy_.Allocate(words * kWordBytes, Memory::kDevice);
    tenancy_.Upload(std::vector<std::byte>(kPlanAt * kWordBytes), larger);
    ForgetRecordings();
    arena_ = std::move(larger);
  }

  Script ScriptFor(const BatchClass& size) const {
    const Bindings bindings = {batch_buffer_.buffer(), arena_.buffer(), constants_.buffer(), upload_.buffer(),
                               read_back_.buffer(),    slabs_,          state_.buffers(),    &adapters_};
    return Lower(plan_, layout_, tenancy_.info(), bindings, size);
  }

  const Replay& ReplayFor(const BatchClass& size) {
    if (const auto found = replays_.find(size); found != replays_.end()) return found->second;
    Script script = ScriptFor(size);
    // Adapters need more of the arena. Room to read many outputs back is large, locked and seldom needed.
    const bool needs_arena = script.arena_words * kWordBytes > arena_.size();
    const bool needs_read_back = script.read_back_bytes > read_back_.size();
    if (needs_arena || needs_read_back || replays_.size() == kMostReplays) {
      ForgetRecordings();
      if (needs_arena) GrowArena(script.arena_words);
      if (needs_read_back) read_back_ = tenancy_.Allocate(script.read_back_bytes, Memory::kReadBack);
      script = ScriptFor(size);
    }
    Replay replay{.host_rows = std::move(script.host_rows), .found_offset = script.found_offset};
    for (const Segment& segment : script.segments) {
      replay.segments.push_back(tenancy_.Record(segment.commands));
      replay.steps.push_back(segment.step);
    }
    return replays_[size] = std::move(replay);
  }

  // The upload buffer is only ever written, and in order, for the host may not cache it.
  void Stage(const Replay& replay, const ExecuteOptions& options) {
    const FloatMode mode(Subnormals::kKeep);
    const std::span<const uint> table = table_.Write(batch_, size_, std::min(options.best, kMaxBest));
    std::memcpy(upload_.host(), table.data(), table.size_bytes());
    for (const HostRows& rows : replay.host_rows) {
      const lodger::Buffer& shape = plan_.buffers[rows.buffer];
      std::byte* to = upload_.host() + rows.offset;
      if (rows.embed != nullptr) {
        Embed(*rows.embed, shape.stride * kWordBytes, to);
      } else {
        std::memcpy(to, options.handover + shape.offset, batch_.rows().size() * shape.stride * kWordBytes);
      }
    }
  }

  void Embed(const Step& whole_step, size_t row_bytes, std::byte* to) {
    const auto& step = std::get<EmbedStep>(whole_step.work);
    const std::span<const BatchRow> rows = batch_.RowsFor(whole_step);
    RequireSegments(step, rows);
    for (const BatchRow& row : rows) {
      const int32_t index = row.TableRow(step.spec.index);
      reader_.ReadFloats(*step.table, index, embedding_.data());
      if (step.spec.on_disk) EvictRows(*step.table, index, index + 1);
      std::memcpy(to, embedding_.data(), step.table->columns * kWordBytes);
      to += row_bytes;
    }
  }

  // Two segments are under way at a time, so that the device never waits for the host.
  bool Play(const Replay& replay, const ExecuteOptions& options) {
    using Clock = std::chrono::steady_clock;
    Program* earlier = nullptr;
    size_t next = 0;
    for (; next < replay.segments.size(); ++next) {
      if (options.stop != nullptr && options.stop->load(std::memory_order_relaxed)) break;
      const Clock::time_point start = Clock::now();
      tenancy_.Submit(replay.segments[next]);
      Program* finishing = replay.segments[next].program.get();
      if (!size_.timed) std::swap(finishing, earlier);
      if (finishing != nullptr) finishing->Wait();
      if (size_.timed) {
        options.step_seconds[replay.steps[next]] += std::chrono::duration<double>(Clock::now() - start).count();
      }
    }
    if (earlier != nullptr) earlier->Wait();
    return next == replay.segments.size();
  }

  const Plan& plan_;
  const int threads_;
  Tenancy tenancy_;
  const Layout layout_;
  Allocation batch_buffer_;
  Allocation arena_;
  Allocation constants_;
  Allocation upload_;
  Allocation read_back_;
  std::vector<Allocation> slabs_;
  std::map<int32_t, LoadedAdapter> adapters_;
  StateStore state_;

  Batch batch_;
  BatchClass size_;
  BatchTable table_;
  RowReader reader_;
  std::vector<float> embedding_;

  // Recordings end before their buffers.
  std::unique_ptr<Outputs> outputs_;
  std::map<BatchClass, Replay> replays_;
};

}  // namespace

std::unique_ptr<Executable> MakeGpuExecutable(const Plan& plan, const GpuOptions& options, Progress& progress) {
  return std::make_unique<GpuExecutable>(plan, options, progress);
}

}  // namespace lodger::gpu
