// A model whose first layers run on the CPU.
#include "backend/joined.h"
#include "backend/reference/reference.h"
#include "gpu/on_device.h"
#include "plan/division.h"

namespace lodger::testing {
namespace {

class AfterTheCpu final : public Backend {
 public:
  AfterTheCpu(std::unique_ptr<Backend> later, Cut cut) : later_(std::move(later)), cut_(cut) {}

  Json Describe() const override { return later_->Describe(); }
  bool Accepts(const Step& step) const override { return later_->Accepts(step); }
  std::unique_ptr<Executable> Compile(const Plan& plan, Progress& progress) const override {
    DividedPlan divided = Divide(plan, cut_);
    const auto earlier = std::make_shared<const Plan>(std::move(divided.earlier));
    const auto later = std::make_shared<const Plan>(std::move(divided.later));
    std::vector<ExecutablePart> parts;
    parts.push_back({earlier, Cpu()->Compile(*earlier, progress), "cpu"});
    parts.push_back({later, later_->Compile(*later, progress), "the device"});
    return Join(std::move(parts));
  }

 private:
  std::unique_ptr<Backend> later_;
  Cut cut_;
};

using Handover = OnDevice;

TEST_F(Handover, BringsTheEarlierLayersResults) {
  const RandomLlama model({.type = WeightType::kF32, .hidden = 50, .heads = 2, .head_size = 10, .layers = 3});
  const Trial trial;
  const Floats wanted = Play(model, *MakeReferenceBackend(), trial);
  const std::vector<Cut> cuts = CutsOf(PlanFor(model, *Gpu(), trial.plan));
  ASSERT_EQ(cuts.size(), 2U);
  for (const Cut cut : cuts) {
    EXPECT_TRUE(EachRowIsWithin(kThroughHalves, Play(model, AfterTheCpu(Gpu(), cut), trial), wanted, trial))
        << cut.layers << " layers on the CPU";
  }
}

}  // namespace
}  // namespace lodger::testing
