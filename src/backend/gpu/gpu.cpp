#include "backend/gpu/gpu.h"

#include "backend/gpu/executable.h"
#include "backend/gpu/lowering.h"
#include "backend/gpu/state_store.h"

namespace lodger::gpu {
namespace {

class GpuBackend final : public Backend {
 public:
  explicit GpuBackend(GpuOptions options) : options_(std::move(options)) {}

  Json Describe() const override {
    const DeviceInfo& info = options_.info;
    return Json::Object{{"device", info.name},
                        {"product", info.product},
                        {"driver", info.driver},
                        {"features", Json::Array(info.features.begin(), info.features.end())},
                        {"threads", options_.threads}};
  }

  bool Accepts(const Step& /*step*/) const override { return true; }

  std::unique_ptr<Executable> Compile(const Plan& plan, Progress& progress) const override {
    return MakeGpuExecutable(plan, options_, progress);
  }

 private:
  GpuOptions options_;
};

}  // namespace

std::unique_ptr<Backend> MakeGpuBackend(GpuOptions options) { return std::make_unique<GpuBackend>(std::move(options)); }

Footprint FootprintOf(const Plan& plan, const DeviceInfo& info) {
  const Layout layout(plan, info);
  const WorkSizes work = WorkSizesOf(plan, layout, info);
  Footprint footprint{layout.weights.bytes() + layout.constant_words() * kWordBytes,
                      work.arena_words * kWordBytes + work.table_bytes};
  for (size_t i = 0; i < kStateKinds; ++i) {
    footprint.block_bytes[i] = BlockBytesOf(layout.state_parts, static_cast<StateKind>(i));
    footprint.max_blocks[i] = MaxBlocksOf(layout.state_parts, static_cast<StateKind>(i), info);
  }
  return footprint;
}

}  // namespace lodger::gpu
