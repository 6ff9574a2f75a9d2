// What every test of a device begins with.
#pragma once

#include <ostream>

#include "backend/gpu/gpu.h"
#include "gpu/sketch.h"
#include "gpu/watched_device.h"

namespace lodger::gpu {
void PrintTo(Kernel kernel, std::ostream* out);
}

namespace lodger::testing {

// The device that the program was asked for. The tests share it, and so the kernels that its driver has compiled.
struct Subject {
  std::unique_ptr<gpu::Device> device;
  Kernels launched;
};
Subject& TheSubject();

// Each bound is on the error of a token's output, as a share of its size.
//
// Where nothing is rounded but floats: a few roundings of 6e-8 in each term, and an exponential that Vulkan lets be off
// by 3 + 2|x| units in the last place. One wrong term in 30,000 makes an error of 6e-3.
inline constexpr double kFloatsOnly = 2e-5;
// A computed key or value can round to either of two halves, which are 1e-3 apart.
inline constexpr double kThroughHalves = 5e-4;

// Vulkan's cooperative matrices take each decoded weight and each input of a quantised product as a half. That costs
// 5e-4 of each if the driver truncates, and applies only to batches that are large enough for tiles.
inline constexpr double kThroughMatrices = 1.5e-3;

// The next tokens of a sequence.
struct Stretch {
  int sequence;
  int tokens;
  int outputs = tokens;
};
using Script = std::vector<std::vector<Stretch>>;  // batches

// One token; a few; more than a tile, and across a page; several runs in a batch; and tokens that want no output.
Script Ragged();
// One sequence in batches of these sizes.
Script Chunks(std::initializer_list<int> sizes);

struct Trial {
  Script script = Ragged();
  PlanOptions plan = {.context = 256, .max_tokens = 96, .max_outputs = 96};
  std::function<void(Runner&)> set_up;
  std::function<void(Runner::Part&)> adjust;
};

Plan PlanFor(const RandomModel& model, const Backend& backend, const PlanOptions& options);
// Every output, in order. The tokens depend only on the script and the seed.
Floats Play(Runner& runner, const Trial& trial, unsigned seed = 1);
Floats Play(const RandomModel& model, const Backend& backend, const Trial& trial);

::testing::AssertionResult EachRowIsWithin(double bound, const Floats& got, const Floats& wanted, const Trial& trial,
                                           double bound_for_tiles = 0);

class OnDevice : public ::testing::Test {
 protected:
  void TearDown() override { EXPECT_EQ(watch_.live_objects, 0) << "Buffers or programs were left on the device."; }

  // On the device as `info_` describes it now.
  std::unique_ptr<Backend> Gpu(uint64_t memory_limit = UINT64_MAX);

  ::testing::AssertionResult Matches(const RandomModel& model, double bound, const Trial& trial = {});
  // Where inputs are rounded to int8, the error depends on the model. The CPU rounds as finely, so it is the measure.
  ::testing::AssertionResult IsAsCloseAsTheCpu(const RandomModel& model, const Trial& trial = {});

  gpu::DeviceInfo info_ = TheSubject().device->info();
  Watch watch_;
};

template <class Parameter>
class OnDeviceWith : public OnDevice, public ::testing::WithParamInterface<Parameter> {};

// Names a test after its parameter's `name`.
struct ByName {
  template <class Parameter>
  std::string operator()(const ::testing::TestParamInfo<Parameter>& test) const {
    return std::string(test.param.name);
  }
};

}  // namespace lodger::testing
