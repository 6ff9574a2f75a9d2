// Initialisation, errors' names, devices and contexts.
#include <cstdio>
#include <cstring>

#include "cuda/driver/state.h"

using namespace lodger::stand_in;

namespace {

struct KnownError {
  CUresult code;
  const char* name;
  const char* text;
};

#define KNOWN_ERROR(name, text) {CUDA_ERROR_##name, "CUDA_ERROR_" #name, text}
constexpr KnownError kKnownErrors[] = {
    {CUDA_SUCCESS, "CUDA_SUCCESS", "no error"},
    KNOWN_ERROR(INVALID_VALUE, "invalid argument"),
    KNOWN_ERROR(OUT_OF_MEMORY, "out of memory"),
    KNOWN_ERROR(NOT_INITIALIZED, "not initialised"),
    KNOWN_ERROR(DEVICE_UNAVAILABLE, "the device is unavailable"),
    KNOWN_ERROR(NO_DEVICE, "no device"),
    KNOWN_ERROR(INVALID_IMAGE, "invalid image"),
    KNOWN_ERROR(INVALID_CONTEXT, "invalid context"),
    KNOWN_ERROR(NO_BINARY_FOR_GPU, "no image suits the device"),
    KNOWN_ERROR(UNSUPPORTED_PTX_VERSION, "the PTX is too new"),
    KNOWN_ERROR(INVALID_HANDLE, "invalid handle"),
    KNOWN_ERROR(NOT_FOUND, "no such symbol"),
    KNOWN_ERROR(ILLEGAL_ADDRESS, "illegal memory access"),
    KNOWN_ERROR(LAUNCH_TIMEOUT, "the launch timed out"),
    KNOWN_ERROR(ILLEGAL_INSTRUCTION, "illegal instruction"),
    KNOWN_ERROR(MISALIGNED_ADDRESS, "misaligned address"),
    KNOWN_ERROR(LAUNCH_FAILED, "the launch failed"),
    KNOWN_ERROR(SYSTEM_DRIVER_MISMATCH, "the drivers do not match"),
    KNOWN_ERROR(UNKNOWN, "unknown error"),
};

CUresult Spell(CUresult code, const char* KnownError::* part, const char** out) {
  *out = nullptr;
  for (const KnownError& error : kKnownErrors) {
    if (error.code == code) *out = error.*part;
  }
  return *out ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

const Settings& SettingsOf(CUdevice device) {
  const Settings& settings = TheDriver().settings;
  Require(device >= 0 && device < settings.devices, CUDA_ERROR_INVALID_DEVICE, "there is no such device");
  return settings;
}

int64_t Attribute(const Settings& settings, CUdevice_attribute attribute) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      return settings.capability / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
      return settings.capability % 10;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
      return settings.multiprocessors;
    case CU_DEVICE_ATTRIBUTE_INTEGRATED:
      return settings.integrated;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_MODE:
      return settings.compute_mode;
    // An RTX 2060's, in kHz and bits, which make 336 GB/s.
    case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE:
      return 7'000'000;
    case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH:
      return 192;
    default:
      throw Failure{CUDA_ERROR_INVALID_VALUE, "the attribute is not emulated"};
  }
}

void Push(CUcontext context) {
  ThreadState& thread = ThisThread();
  Require(thread.depth < std::size(thread.stack), CUDA_ERROR_INVALID_VALUE, "contexts are pushed and never popped");
  thread.stack[thread.depth++] = context;
}

CUcontext NewContext(CUdevice device) {
  const int64_t mode = SettingsOf(device).compute_mode;
  Require(mode != CU_COMPUTEMODE_PROHIBITED, CUDA_ERROR_UNKNOWN);
  Allocating();
  const auto context = std::make_shared<Context>();
  context->device = device;
  return reinterpret_cast<CUcontext>(Keep(context));
}

CUcontext PrimaryContext(CUdevice device) {
  for (const auto& [handle, object] : TheDriver().objects) {
    const auto* context = dynamic_cast<Context*>(object.get());
    if (context && context->device == device && context->primary_users > 0) return reinterpret_cast<CUcontext>(handle);
  }
  return nullptr;
}

void EndContext(CUcontext handle) {
  Driver& driver = TheDriver();
  const std::shared_ptr<Context> context = Find<Context>(handle);
  for (const auto& stream : context->streams) RunUntil(*stream, stream->launched);
  for (auto next = driver.objects.begin(); next != driver.objects.end();) {
    const auto& [key, object] = *next++;
    if (object->context != context.get()) continue;
    ++driver.counts.swept_objects;
    Forget(key);
  }
  Forget(handle);
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
CUresult cuGetErrorName(CUresult code, const char** name) { return Spell(code, &KnownError::name, name); }

CUresult cuGetErrorString(CUresult code, const char** text) { return Spell(code, &KnownError::text, text); }

CUresult cuDriverGetVersion(int* version) {
  return Call(__func__, Needs::kNothing, [&] {
    RequireGiven(version);
    *version = static_cast<int>(TheDriver().settings.driver);
  });
}

CUresult cuInit(unsigned flags) {
  return Call(__func__, Needs::kNothing, [&] {
    Driver& driver = TheDriver();
    Require(flags == 0, CUDA_ERROR_INVALID_VALUE, "the flags must be 0");
    Require(driver.settings.devices > 0, CUDA_ERROR_NO_DEVICE);
    // The child of a process that has used CUDA cannot.
    Require(driver.initialised_in == 0 || driver.initialised_in == ProcessId(), CUDA_ERROR_NOT_INITIALIZED);
    driver.used_bytes.resize(driver.settings.devices);
    driver.initialised_in = ProcessId();
  });
}

CUresult cuDeviceGetCount(int* count) {
  return Call(__func__, Needs::kInit, [&] {
    RequireGiven(count);
    *count = static_cast<int>(TheDriver().settings.devices);
  });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return Call(__func__, Needs::kInit, [&] {
    RequireGiven(device);
    SettingsOf(ordinal);
    *device = ordinal;
  });
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  return Call(__func__, Needs::kInit, [&] {
    Require(name && length > 0, CUDA_ERROR_INVALID_VALUE, "there is no room for the name");
    std::snprintf(name, length, "CUDA stand-in for sm_%d", static_cast<int>(SettingsOf(device).capability));
  });
}

CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) {
  return Call(__func__, Needs::kInit, [&] {
    RequireGiven(uuid);
    SettingsOf(device);
    for (int i = 0; i < 16; ++i) uuid->bytes[i] = static_cast<char>(i == 0 ? device : i * 0x11);
  });
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice device) {
  return Call(__func__, Needs::kInit, [&] {
    RequireGiven(bytes);
    *bytes = SettingsOf(device).memory;
  });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return Call(__func__, Needs::kInit, [&] {
    RequireGiven(value);
    *value = static_cast<int>(Attribute(SettingsOf(device), attribute));
  });
}

CUresult cuCtxCreate(CUcontext* context, unsigned flags, CUdevice device) {
  return Call(__func__, Needs::kHealth, [&] {
    RequireGiven(context);
    const unsigned scheduling = flags & CU_CTX_SCHED_MASK;
    Require(flags <= CU_CTX_FLAGS_MASK && (scheduling & (scheduling - 1)) == 0, CUDA_ERROR_INVALID_VALUE,
            "the flags are wrong");
    Push(*context = NewContext(device));
  });
}

CUresult cuCtxDestroy(CUcontext context) {
  return Call(__func__, Needs::kInit, [&] {
    Require(Find<Context>(context, CUDA_ERROR_INVALID_CONTEXT)->primary_users == 0, CUDA_ERROR_INVALID_CONTEXT,
            "a primary context is released, not destroyed");
    RequireNoCapture();
    EndContext(context);
    ThreadState& thread = ThisThread();
    if (thread.depth > 0 && thread.stack[thread.depth - 1] == context) --thread.depth;
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return Call(__func__, Needs::kHealth, [&] {
    RequireGiven(context);
    CUcontext active = PrimaryContext(device);
    *context = active ? active : NewContext(device);
    ++Find<Context>(*context)->primary_users;
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return Call(__func__, Needs::kInit, [&] {
    CUcontext context = PrimaryContext(device);
    if (--Find<Context>(context, CUDA_ERROR_INVALID_CONTEXT)->primary_users == 0) EndContext(context);
  });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return Call(__func__, Needs::kInit, [&] {
    Find<Context>(context, CUDA_ERROR_INVALID_CONTEXT);
    Push(context);
  });
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  return Call(__func__, Needs::kInit, [&] {
    ThreadState& thread = ThisThread();
    Require(thread.depth > 0, CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
    --thread.depth;
    if (context) *context = thread.stack[thread.depth];
  });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return Call(__func__, Needs::kInit, [&] {
    RequireGiven(context);
    const ThreadState& thread = ThisThread();
    *context = thread.depth > 0 ? thread.stack[thread.depth - 1] : nullptr;
  });
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
