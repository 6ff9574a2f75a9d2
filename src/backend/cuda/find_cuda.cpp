#include "backend/cuda/find_cuda.h"

#include <algorithm>
#include <array>
#include <utility>

#include "backend/cuda/buffer.h"
#include "backend/cuda/context.h"
#include "backend/cuda/modules.h"
#include "backend/cuda/program.h"
#include "base/error.h"

namespace lodger::cuda {

#include "backend/cuda/kernels/tile_shape.h"

namespace {

// Kernels count words in 32 bits, and this leaves them one to spare.
constexpr uint64_t kLargestBuffer = uint64_t{8} << 30;

class Device final : public gpu::Device {
 public:
  Device(std::shared_ptr<const Driver> driver, CUdevice device, gpu::DeviceInfo info, std::vector<Target> targets)
      : info_(std::move(info)),
        context_(std::move(driver), device, TitleOf(info_)),
        modules_(context_, std::move(targets)) {}

  const gpu::DeviceInfo& info() const override { return info_; }

  uint64_t FreeBytes() override {
    size_t free_bytes = 0;
    size_t total_bytes = 0;
    context_.Within([&] {
      context_.Check(context_.driver().get_free_memory(&free_bytes, &total_bytes), "measuring its free memory");
    });
    return free_bytes;
  }

  std::unique_ptr<gpu::Buffer> Allocate(size_t bytes, gpu::Memory memory) override {
    return std::make_unique<Buffer>(context_, bytes, memory);
  }

  std::unique_ptr<gpu::Program> Record(std::span<const gpu::Command> commands) override {
    return std::make_unique<Program>(context_, modules_, commands);
  }

 private:
  gpu::DeviceInfo info_;
  Context context_;
  Modules modules_;
};

// What the driver tells of a GPU. The first question that had to have an answer, and got none, leaves its `failure`.
struct Facts {
  Facts(const Driver& driver, int ordinal) {
    Need(driver.get_device(&device, ordinal));
    if (failure != CUDA_SUCCESS) return;
    Need(driver.get_name(name.data(), static_cast<int>(name.size()) - 1, device));
    Need(driver.get_total_memory(&memory_bytes, device));
    has_uuid = driver.get_uuid != nullptr && driver.get_uuid(&uuid, device) == CUDA_SUCCESS;
    Need(driver.get_attribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device));
    Need(driver.get_attribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device));
    Need(driver.get_attribute(&multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device));
    const auto optional = [&](CUdevice_attribute attribute) {
      int value = 0;
      return driver.get_attribute(&value, attribute, device) == CUDA_SUCCESS ? value : 0;
    };
    integrated = optional(CU_DEVICE_ATTRIBUTE_INTEGRATED) != 0;
    prohibited = optional(CU_DEVICE_ATTRIBUTE_COMPUTE_MODE) == CU_COMPUTEMODE_PROHIBITED;
    memory_clock_khz = optional(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE);
    bus_bits = optional(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH);
  }

  void Need(CUresult result) {
    if (failure == CUDA_SUCCESS) failure = result;
  }

  int Capability() const { return 10 * major + minor; }

  CUresult failure = CUDA_SUCCESS;
  CUdevice device = 0;
  std::array<char, 256> name{};
  CUuuid uuid{};
  bool has_uuid = false;
  size_t memory_bytes = 0;
  int major = 0;
  int minor = 0;
  int multiprocessors = 0;
  bool integrated = false;
  bool prohibited = false;
  int memory_clock_khz = 0;
  int bus_bits = 0;
};

gpu::DeviceInfo InfoOf(const Driver& driver, int ordinal, const Facts& facts, const std::vector<Target>& targets) {
  gpu::DeviceInfo info;
  info.name = Concat("cuda:", ordinal);
  info.product = facts.name[0] == 0 ? "an NVIDIA GPU" : facts.name.data();
  info.driver = Concat("NVIDIA, for CUDA ", VersionName(driver.version));
  if (facts.has_uuid) info.uuid = gpu::UuidText(std::as_bytes(std::span(facts.uuid.bytes)));
  info.kind = facts.integrated ? gpu::DeviceKind::kIntegrated : gpu::DeviceKind::kDiscrete;
  info.memory_bytes = facts.memory_bytes;
  info.max_buffer_bytes = std::min<uint64_t>(facts.memory_bytes, kLargestBuffer);
  info.compute_units = static_cast<uint32_t>(std::max(facts.multiprocessors, 1));
  // There are two transfers to a clock. An integrated GPU's figures need not be those of the memory that it shares.
  if (!facts.integrated && facts.memory_clock_khz > 0 && facts.bus_bits > 0) {
    info.bandwidth = 2 * 1000.0 * facts.memory_clock_khz * facts.bus_bits / 8;
  }
  info.identity = Concat("cuda ", info.product, " ", info.uuid, " ", driver.version);
  if (!targets.empty()) {
    info.features = {Concat("compute capability ", facts.major, ".", facts.minor), targets[0].Name(), "tensor cores"};
    info.identity += " " + targets[0].Name();
  }
  info.quantised_tile = {.rows = kMmaRows, .tokens = kMmaTokens};
  info.float_tile = info.quantised_tile;
  return info;
}

std::string RefusalOf(const Driver& driver, const Facts& facts, const std::vector<Target>& targets) {
  if (facts.failure != CUDA_SUCCESS)
    return Concat("The driver cannot describe it: ", driver.Describe(facts.failure), ".");
  const std::string its = Concat("Its compute capability is ", facts.major, ".", facts.minor);
  if (facts.Capability() < kOldestCapability) {
    return its + ", and Lodger's CUDA kernels need 7.5 (GeForce GTX 16 or RTX 20) or later. Use it through Vulkan.";
  }
  if (!driver.refusal.empty()) return driver.refusal;
  if (facts.prohibited) return "Its compute mode prohibits all programs. Change that with nvidia-smi --compute-mode.";
  if (targets.empty()) return its + ", for which this build has no kernels. Build with other LODGER_CUDA_TARGETS.";
  if (targets[0].is_ptx && driver.version < kOldestDriverForPtx) {
    return Concat(its, ", for which the driver has to compile the kernels. That takes one for CUDA ",
                  VersionName(kOldestDriverForPtx), " or later, so update it.");
  }
  return {};
}

gpu::FoundDevice Examine(const std::shared_ptr<const Driver>& driver, int ordinal) {
  const Facts facts(*driver, ordinal);
  const std::vector<Target> targets = TargetsFor(facts.Capability());
  gpu::FoundDevice found{.info = InfoOf(*driver, ordinal, facts, targets),
                         .refusal = RefusalOf(*driver, facts, targets)};
  // The driver has its own cache for what it compiles.
  found.open = [driver, device = facts.device, info = found.info, refusal = found.refusal,
                targets](const std::optional<std::string>&) -> std::unique_ptr<gpu::Device> {
    if (!refusal.empty()) Fail(ErrorCode::kUnsupported, TitleOf(info), " cannot be used. ", refusal);
    return std::make_unique<Device>(driver, device, info, targets);
  };
  return found;
}

}  // namespace

bool InBuild() { return true; }

gpu::Survey FindCudaDevices() {
  gpu::Survey survey;
  survey.caveat = "The CUDA back end has never run on a real GPU, only on an emulation of one.";
  const std::shared_ptr<const Driver> driver = Driver::Start(survey.absence);
  if (!driver) return survey;

  int count = 0;
  const CUresult result = driver->count_devices(&count);
  if (result != CUDA_SUCCESS || count == 0) {
    survey.absence = driver->Absence(result == CUDA_SUCCESS ? CUDA_ERROR_NO_DEVICE : result);
    return survey;
  }
  for (int ordinal = 0; ordinal < count; ++ordinal) survey.devices.push_back(Examine(driver, ordinal));
  return survey;
}

}  // namespace lodger::cuda
