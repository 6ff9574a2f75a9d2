#include "backend/cuda/context.h"

#include <utility>

#include "base/error.h"

namespace lodger::cuda {
namespace {

std::string_view AdviceAfter(CUresult result) {
  switch (result) {
    case CUDA_ERROR_DEVICE_UNAVAILABLE:
      return "Wait until the process that has it to itself ends";
    case CUDA_ERROR_INVALID_IMAGE:
    case CUDA_ERROR_NO_BINARY_FOR_GPU:
    case CUDA_ERROR_INVALID_PTX:
    case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
      return "Update NVIDIA's driver";
    case CUDA_ERROR_JIT_COMPILER_NOT_FOUND:
      return "Install all of NVIDIA's driver, with its PTX compiler";
    default:
      return "Start the program again";
  }
}

}  // namespace

RelaxedCapture::RelaxedCapture(const Driver& driver) noexcept
    : driver_(driver), swapped_(driver.swap_capture_mode(&other_) == CUDA_SUCCESS) {}

RelaxedCapture::~RelaxedCapture() {
  if (swapped_) driver_.swap_capture_mode(&other_);
}

Context::Scope::Scope(const Context& context) noexcept
    : driver_(context.driver()), relaxed_(driver_), result_(driver_.push_context(context.handle())) {}

Context::Scope::~Scope() {
  CUcontext popped = nullptr;
  if (result_ == CUDA_SUCCESS) driver_.pop_context(&popped);
}

Context::Context(std::shared_ptr<const Driver> driver, CUdevice device, std::string name)
    : driver_(std::move(driver)), name_(std::move(name)) {
  const RelaxedCapture relaxed(*driver_);
  Check(driver_->create_context(&handle_, CU_CTX_SCHED_BLOCKING_SYNC, device), "making a context");
  try {
    // Making it has pushed it. If it cannot be popped, destroying it does that.
    CUcontext popped = nullptr;
    Check(driver_->pop_context(&popped), "making a context");
    CUstream stream = nullptr;
    Within([&] { Check(driver_->create_stream(&stream, CU_STREAM_NON_BLOCKING), "making a stream"); });
    stream_ = stream;
  } catch (...) {
    Destroy();
    throw;
  }
}

Context::~Context() { Destroy(); }

void Context::Destroy() noexcept {
  if (stream_ != nullptr) Quietly([&] { driver_->destroy_stream(stream_); });
  const RelaxedCapture relaxed(*driver_);
  driver_->destroy_context(handle_);
}

void Context::Check(CUresult result, std::string_view doing) const {
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    Fail(ErrorCode::kOutOfMemory, name_, " ran out of memory while ", doing,
         ". Close other programs that use the GPU, or choose a smaller model or context.");
  }
  if (result != CUDA_SUCCESS) Lose(result, doing);
}

void Context::CheckWork(CUresult result) const {
  if (result != CUDA_SUCCESS) Lose(result, "running kernels");
}

void Context::Lose(CUresult result, std::string_view doing) const {
  Fail(ErrorCode::kDevice, name_, " failed while ", doing, ": ", driver_->Describe(result), ". ", AdviceAfter(result),
       ", or choose another device.");
}

}  // namespace lodger::cuda
