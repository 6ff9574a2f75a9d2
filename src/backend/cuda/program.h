// A list of commands as one CUDA graph.
#pragma once

#include <chrono>
#include <span>

#include "backend/cuda/context.h"
#include "backend/cuda/modules.h"
#include "backend/gpu/device.h"

namespace lodger::cuda {

class Program final : public gpu::Program {
 public:
  Program(const Context& context, Modules& modules, std::span<const gpu::Command> commands);
  ~Program() override;
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  void Submit() override;
  void Wait() override;

 private:
  using Clock = std::chrono::steady_clock;

  void Release() noexcept;

  const Context& context_;
  CUgraphExec instance_ = nullptr;  // null if there is nothing to do
  CUevent done_ = nullptr;
  bool pending_ = false;  // the stream may have work of this program
  Clock::duration last_wait_{};
};

}  // namespace lodger::cuda
