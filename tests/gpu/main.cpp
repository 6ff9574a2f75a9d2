// The tests of a GPU, whatever its interface: test_gpu DEVICE [--every-kernel] [GoogleTest's options]
#include <cstdio>

#include "backend/cuda/find_cuda.h"
#include "backend/vulkan/vulkan.h"
#include "gpu/on_device.h"

namespace lodger {
namespace {

constexpr std::array kKernelNames = {
#define LODGER_KERNEL(name, file, arguments, variant) #name,
#include "backend/gpu/kernels/list.h"
#undef LODGER_KERNEL
};

std::unique_ptr<gpu::Device> OpenByName(std::string name) {
  if (name.find(':') == std::string::npos) name += ":0";
  const gpu::Survey survey = name.starts_with("cuda:") ? cuda::FindCudaDevices() : vulkan::FindVulkanDevices();
  for (const gpu::FoundDevice& found : survey.devices) {
    if (found.info.name != name) continue;
    if (!found.refusal.empty()) Fail(ErrorCode::kUnsupported, found.refusal);
    return found.open(std::nullopt);
  }
  Fail(ErrorCode::kNotFound, "There is no device ", Quoted(name), ". ", survey.absence);
}

class EveryKernel : public ::testing::Environment {
 public:
  void TearDown() override {
    for (size_t i = 0; i < kKernelNames.size(); ++i) {
      EXPECT_TRUE(testing::TheSubject().launched.contains(static_cast<gpu::Kernel>(i)))
          << "No test launched " << kKernelNames[i] << ".";
    }
  }
};

int RunOn(const std::string& name, bool every_kernel) {
  std::unique_ptr<gpu::Device>& device = testing::TheSubject().device;
  device = OpenByName(name);
  const gpu::DeviceInfo& info = device->info();
  std::string title = Concat(info.name, " is ", info.product, "; ", info.driver);
  for (const std::string& feature : info.features) title += "; " + feature;
  std::puts(title.c_str());
  if (every_kernel) ::testing::AddGlobalTestEnvironment(new EveryKernel);
  const int status = RUN_ALL_TESTS();
  device.reset();  // while its driver is still whole
  return status;
}

}  // namespace

void gpu::PrintTo(Kernel kernel, std::ostream* out) { *out << kKernelNames.at(static_cast<size_t>(kernel)); }

testing::Subject& testing::TheSubject() {
  static Subject subject;
  return subject;
}

}  // namespace lodger

int main(int count, char** arguments) {
  ::testing::InitGoogleTest(&count, arguments);
  if (GTEST_FLAG_GET(list_tests)) return RUN_ALL_TESTS();
  const bool asked_for_every_kernel = count == 3 && std::string_view(arguments[2]) == "--every-kernel";
  if (count != 2 && !asked_for_every_kernel) {
    std::fputs("Usage: test_gpu vulkan[:N]|cuda[:N] [--every-kernel] [GoogleTest's options]\n", stderr);
    return 2;
  }
  try {
    return lodger::RunOn(arguments[1], asked_for_every_kernel);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
