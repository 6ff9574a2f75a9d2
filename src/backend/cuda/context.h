// A context of Lodger's own, with one stream. The host's contexts, the primary one included, are never touched.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "backend/cuda/driver.h"

namespace lodger::cuda {

// In a thread's default mode, an allocation or a wait would spoil a graph that any thread of the host is capturing.
class RelaxedCapture {
 public:
  explicit RelaxedCapture(const Driver& driver) noexcept;
  ~RelaxedCapture();
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;

 private:
  const Driver& driver_;
  CUstreamCaptureMode other_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  bool swapped_;
};

class Context {
 public:
  // While one exists, the context is the thread's current one.
  class Scope {
   public:
    explicit Scope(const Context& context) noexcept;
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

    CUresult result() const { return result_; }

   private:
    const Driver& driver_;
    RelaxedCapture relaxed_;
    CUresult result_;
  };

  // `name` is for messages.
  Context(std::shared_ptr<const Driver> driver, CUdevice device, std::string name);
  ~Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  const Driver& driver() const { return *driver_; }
  CUcontext handle() const { return handle_; }
  CUstream stream() const { return stream_; }

  // Throws kOutOfMemory or kDevice, unless the result is success. `doing` follows "while".
  void Check(CUresult result, std::string_view doing) const;
  // The same for work that has begun, whose failure the device does not outlast.
  void CheckWork(CUresult result) const;

  template <class Work>
  auto Within(const Work& work) const {
    const Scope scope(*this);
    if (scope.result() != CUDA_SUCCESS) Lose(scope.result(), "entering its context");
    return work();
  }

  // For destructors. What cannot be released now goes with the context.
  template <class Work>
  void Quietly(const Work& work) const noexcept {
    const Scope scope(*this);
    if (scope.result() == CUDA_SUCCESS) work();
  }

 private:
  [[noreturn]] void Lose(CUresult result, std::string_view doing) const;
  void Destroy() noexcept;

  std::shared_ptr<const Driver> driver_;
  std::string name_;
  CUcontext handle_ = nullptr;
  CUstream stream_ = nullptr;
};

}  // namespace lodger::cuda
