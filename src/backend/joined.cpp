#include "backend/joined.h"

#include <utility>

namespace lodger {
namespace {

class JoinedPart {
 public:
  explicit JoinedPart(ExecutablePart part) : part_(std::move(part)) {
    for (size_t i = 0; i < kStateKinds; ++i) {
      const auto kind = static_cast<StateKind>(i);
      if (part_.plan->Keeps(kind)) block_bytes_[i] = part_.executable->BlockBytes(kind);
    }
  }

  size_t steps() const { return part_.plan->steps.size(); }
  size_t BlockBytes(StateKind kind) const { return block_bytes_[static_cast<size_t>(kind)]; }
  bool Keeps(StateKind kind) const { return BlockBytes(kind) > 0; }
  // For the calls that only tell what the host knows.
  const Executable& facts() const { return *part_.executable; }
  // For the calls that cannot throw. Null once the device has failed.
  Executable* working() const { return failure_ ? nullptr : part_.executable.get(); }

  template <class Call>
  decltype(auto) With(Call call) const {
    if (!failure_) {
      try {
        return call(*part_.executable);
      } catch (const Error& error) {
        if (error.code() != ErrorCode::kDevice) throw;
        failure_.emplace();  // first, in case there is no memory for the message
        failure_ = error.what();
      }
    }
    Fail(ErrorCode::kDevice, "The model cannot go on, because ", part_.device, " has failed. ", *failure_,
         " Close the model and open it again, with the device \"cpu\" if this recurs.");
  }

 private:
  ExecutablePart part_;
  std::array<size_t, kStateKinds> block_bytes_ = {};
  mutable std::optional<std::string> failure_;
};

class JoinedExecutable final : public Executable {
 public:
  explicit JoinedExecutable(std::vector<ExecutablePart> parts) {
    for (ExecutablePart& part : parts) parts_.emplace_back(std::move(part));
  }

  void AllocateBlock(StateKind kind, int32_t block) override {
    InAllOrNone([&](const JoinedPart& part) { return part.Keeps(kind); },
                [&](Executable& part) { part.AllocateBlock(kind, block); },
                [&](Executable& part) { part.FreeBlock(kind, block); });
  }
  void FreeBlock(StateKind kind, int32_t block) noexcept override {
    for (const JoinedPart& part : parts_) {
      if (part.Keeps(kind) && part.working() != nullptr) part.working()->FreeBlock(kind, block);
    }
  }
  void CopyBlock(StateKind kind, int32_t from, int32_t to) override {
    InKeepers(kind, [&](Executable& part, size_t, size_t) { part.CopyBlock(kind, from, to); });
  }
  void ReserveBlocks(StateKind kind, int32_t count) override {
    InKeepers(kind, [&](Executable& part, size_t, size_t) { part.ReserveBlocks(kind, count); });
  }

  std::string StateLayout() const override {
    std::string layout = parts_[0].facts().StateLayout();
    for (size_t i = 1; i < parts_.size(); ++i) {
      layout += Concat(" for ", parts_[i - 1].steps(), " steps, then ", parts_[i].facts().StateLayout());
    }
    return layout;
  }
  size_t BlockBytes(StateKind kind) const override {
    size_t bytes = 0;
    for (const JoinedPart& part : parts_) bytes += part.BlockBytes(kind);
    return bytes;
  }
  void ReadBlock(StateKind kind, int32_t block, std::span<std::byte> bytes) override {
    InKeepers(kind,
              [&](Executable& part, size_t at, size_t size) { part.ReadBlock(kind, block, bytes.subspan(at, size)); });
  }
  void WriteBlock(StateKind kind, int32_t block, std::span<const std::byte> bytes) override {
    InKeepers(kind,
              [&](Executable& part, size_t at, size_t size) { part.WriteBlock(kind, block, bytes.subspan(at, size)); });
  }
  void ErasePositions(StateKind kind, int32_t first, std::span<std::byte> bytes) const override {
    InKeepers(kind, [&](Executable& part, size_t at, size_t size) {
      part.ErasePositions(kind, first, bytes.subspan(at, size));
    });
  }

  void LoadAdapter(int32_t number, const Adapter& adapter) override {
    InAllOrNone([](const JoinedPart&) { return true; }, [&](Executable& part) { part.LoadAdapter(number, adapter); },
                [&](Executable& part) { part.UnloadAdapter(number); });
  }
  void UnloadAdapter(int32_t number) noexcept override {
    for (const JoinedPart& part : parts_) {
      if (Executable* working = part.working()) working->UnloadAdapter(number);
    }
  }

  bool Execute(std::span<const Run> runs, const ExecuteOptions& options) override {
    parts_.back().With([](Executable&) {});  // or the CPU would read a whole prompt in vain
    ExecuteOptions own = options;
    size_t first_step = 0;
    for (const JoinedPart& part : parts_) {
      own.best = &part == &parts_.back() ? options.best : 0;
      if (!options.step_seconds.empty()) own.step_seconds = options.step_seconds.subspan(first_step, part.steps());
      if (!part.With([&](Executable& executable) { return executable.Execute(runs, own); })) return false;
      own.handover = part.facts().Arena();
      first_step += part.steps();
    }
    return true;
  }

  std::span<const float> Output(int32_t index) const override {
    return parts_.back().With([&](Executable& part) { return part.Output(index); });
  }
  std::span<const Candidate> Best(int32_t index) const override {
    return parts_.back().With([&](Executable& part) { return part.Best(index); });
  }
  const float* Arena() const override { return parts_.back().facts().Arena(); }
  std::optional<DeviceCounts> Counts() const override { return parts_.back().facts().Counts(); }

  void Trim() noexcept override {
    for (const JoinedPart& part : parts_) {
      if (Executable* working = part.working()) working->Trim();
    }
  }

  Json Describe() const override {
    Json facts = Json::Object{{"weight_cache", "off"}};  // unless the CPU has a part
    Json::Array warnings;
    for (const JoinedPart& part : parts_) MergeFacts(part.facts().Describe(), facts, warnings);
    if (!warnings.empty()) facts.Set("warnings", std::move(warnings));
    return facts;
  }

 private:
  // Also tells each part where its bytes lie in a block, and how many they are.
  template <class Call>
  void InKeepers(StateKind kind, Call call) const {
    size_t at = 0;
    for (const JoinedPart& part : parts_) {
      if (part.Keeps(kind)) part.With([&](Executable& executable) { call(executable, at, part.BlockBytes(kind)); });
      at += part.BlockBytes(kind);
    }
  }

  template <class Concerns, class Call, class Undo>
  void InAllOrNone(Concerns concerns, Call call, Undo undo) {
    size_t done = 0;
    try {
      for (; done < parts_.size(); ++done) {
        if (concerns(parts_[done])) parts_[done].With(call);
      }
    } catch (...) {
      for (const JoinedPart& part : std::span(parts_).first(done)) {
        if (concerns(part)) part.With(undo);
      }
      throw;
    }
  }

  std::vector<JoinedPart> parts_;
};

}  // namespace

std::unique_ptr<Executable> Join(std::vector<ExecutablePart> parts) {
  return std::make_unique<JoinedExecutable>(std::move(parts));
}

void MergeFacts(const Json& facts, Json& description, Json::Array& warnings) {
  if (!facts.is_object()) return;
  for (const auto& [key, value] : facts.AsObject("")) {
    if (key != "warnings") {
      description.Set(key, value);
    } else {
      for (const Json& warning : value.AsArray("A back end's warnings")) warnings.push_back(warning);
    }
  }
}

}  // namespace lodger
