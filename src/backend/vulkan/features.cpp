#include "backend/vulkan/features.h"

#include <algorithm>
#include <array>
#include <bit>

#include "backend/gpu/terms.h"
#include "base/error.h"
#include "platform/system.h"

namespace lodger::vulkan {
namespace {

constexpr uint32_t kAmd = 0x1002;
constexpr uint32_t kIntel = 0x8086;

constexpr std::array<std::string_view, 4> kLevelNames = {"portable", "subgroups", "dot", "matrices"};

bool CanHave(const Offer& offer, uint32_t lanes) {
  return lanes >= offer.sizes.minSubgroupSize && lanes <= offer.sizes.maxSubgroupSize &&
         uint64_t{lanes} * offer.sizes.maxComputeWorkgroupSubgroups >= gpu::kThreads;
}

// Zero if no size can be relied on.
uint32_t ChooseLanes(const Offer& offer, bool can_require) {
  constexpr VkSubgroupFeatureFlags kNeeded = VK_SUBGROUP_FEATURE_BASIC_BIT | VK_SUBGROUP_FEATURE_SHUFFLE_BIT;
  const uint32_t least = offer.sizes.minSubgroupSize;
  const uint32_t most = offer.sizes.maxSubgroupSize;
  if (!offer.full_subgroups || (offer.subgroups.supportedStages & VK_SHADER_STAGE_COMPUTE_BIT) == 0 ||
      (offer.subgroups.supportedOperations & kNeeded) != kNeeded || least < 2 || least > most) {
    return 0;
  }
  if (!can_require) return least == most && least == offer.subgroups.subgroupSize ? least : 0;
  // Intel's threads share their registers among the lanes, so a wider subgroup spills.
  uint32_t lanes = std::clamp(offer.vendor == kIntel ? 16U : 32U, least, most);
  while (lanes <= most && !CanHave(offer, lanes)) lanes *= 2;
  return lanes <= most ? lanes : 0;
}

bool MatricesWork(const Offer& offer, uint32_t lanes) {
  if (offer.driver == VK_DRIVER_ID_MESA_LLVMPIPE) return lanes == 8;  // it crashes at other widths
  // AMD's own drivers also offer them where there is no hardware for them. That came with fast mixed dot products.
  if (offer.vendor == kAmd && offer.driver != VK_DRIVER_ID_MESA_RADV) return offer.fast_mixed_dot;
  return true;
}

// Zeros if the kernels can use none.
MatrixShape ChooseMatrix(const Offer& offer, uint32_t lanes) {
  constexpr std::array<MatrixShape, 5> kBestFirst = {{{16, 16, 16}, {16, 8, 16}, {8, 16, 16}, {8, 8, 16}, {8, 8, 8}}};
  if (lanes < 8 || lanes > 64 || !MatricesWork(offer, lanes)) return {};
  for (const MatrixShape& shape : kBestFirst) {
    for (const VkCooperativeMatrixPropertiesKHR& entry : offer.matrices) {
      if (entry.MSize == shape.m && entry.NSize == shape.n && entry.KSize == shape.k &&
          entry.AType == VK_COMPONENT_TYPE_FLOAT16_KHR && entry.BType == VK_COMPONENT_TYPE_FLOAT16_KHR &&
          entry.CType == VK_COMPONENT_TYPE_FLOAT32_KHR && entry.ResultType == VK_COMPONENT_TYPE_FLOAT32_KHR &&
          entry.saturatingAccumulation == VK_FALSE && entry.scope == VK_SCOPE_SUBGROUP_KHR) {
        return shape;
      }
    }
  }
  return {};
}

}  // namespace

Level LevelCap() {
  const std::optional<std::string> name = Environment("LODGER_VULKAN");
  if (!name) return Level::kMatrices;
  const auto place = std::ranges::find(kLevelNames, *name) - kLevelNames.begin();
  if (place == std::ssize(kLevelNames)) {
    Fail(ErrorCode::kInvalidArgument, "LODGER_VULKAN is ", Quoted(*name),
         ". It can be one of: portable, subgroups, dot, matrices.");
  }
  return static_cast<Level>(place);
}

std::string HowToStepDown(Level level) {
  std::string names;
  for (auto lower = static_cast<size_t>(level); lower-- > 0;) {
    names += Concat(names.empty() ? "" : ", or else to ", kLevelNames[lower]);
  }
  return names.empty() ? "" : Concat("Plainer kernels may work: set LODGER_VULKAN to ", names, ".");
}

Features ChooseFeatures(const Offer& offer, Level cap) {
  const bool can_require =
      offer.size_control && (offer.sizes.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0;
  const uint32_t lanes = ChooseLanes(offer, can_require);
  if (cap == Level::kPortable || !std::has_single_bit(lanes) || lanes > gpu::kThreads) return {};
  Features features = {Level::kSubgroups, lanes, can_require};
  if (cap == Level::kSubgroups || !offer.dot) return features;
  features.level = Level::kDot;
  if (cap == Level::kDot) return features;
  features.matrix = ChooseMatrix(offer, lanes);
  if (features.matrix.m == 0) return features;
  features.level = Level::kMatrices;
  // Intel's matrix instruction has a lane for each column.
  if (offer.vendor == kIntel && can_require && CanHave(offer, features.matrix.n)) features.lanes = features.matrix.n;
  return features;
}

std::vector<std::string> Describe(const Features& features) {
  const auto [m, n, k] = features.matrix;
  std::vector<std::string> words = {Concat("subgroups of ", features.lanes), "integer dot products",
                                    Concat("cooperative matrices of ", m, "x", n, "x", k)};
  words.resize(static_cast<size_t>(features.level));
  return words;
}

}  // namespace lodger::vulkan
