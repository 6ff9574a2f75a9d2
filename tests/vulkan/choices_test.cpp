// What is chosen on GPUs that cannot be run here. The tables are modelled on what their drivers offer.
#include "backend/vulkan/features.h"
#include "backend/vulkan/heaps.h"
#include "support/testing.h"

namespace lodger::vulkan {
namespace {

using Words = std::vector<std::string>;
using Types = std::vector<uint32_t>;

Offer OfferWith(uint32_t vendor, uint32_t least_lanes, uint32_t most_lanes,
                const std::vector<MatrixShape>& shapes = {}) {
  Offer offer = {.vendor = vendor, .full_subgroups = true, .size_control = true, .dot = true};
  offer.subgroups = {.subgroupSize = most_lanes, .supportedStages = ~0U, .supportedOperations = ~0U};
  offer.sizes = {.minSubgroupSize = least_lanes,
                 .maxSubgroupSize = most_lanes,
                 .maxComputeWorkgroupSubgroups = 64,
                 .requiredSubgroupSizeStages = VK_SHADER_STAGE_COMPUTE_BIT};
  for (const auto& [m, n, k] : shapes) {
    offer.matrices.push_back({.MSize = m,
                              .NSize = n,
                              .KSize = k,
                              .AType = VK_COMPONENT_TYPE_FLOAT16_KHR,
                              .BType = VK_COMPONENT_TYPE_FLOAT16_KHR,
                              .CType = VK_COMPONENT_TYPE_FLOAT32_KHR,
                              .ResultType = VK_COMPONENT_TYPE_FLOAT32_KHR,
                              .scope = VK_SCOPE_SUBGROUP_KHR});
  }
  return offer;
}

Words Chosen(const Offer& offer, Level cap = Level::kMatrices) { return Describe(ChooseFeatures(offer, cap)); }

constexpr uint32_t kNvidia = 0x10de;
constexpr const char* kDot = "integer dot products";

TEST(Features, FollowTheVendor) {
  EXPECT_EQ(Chosen(OfferWith(kNvidia, 32, 32, {{16, 8, 8}, {16, 8, 16}, {16, 16, 16}})),
            (Words{"subgroups of 32", kDot, "cooperative matrices of 16x16x16"}));
  EXPECT_EQ(Chosen(OfferWith(0x8086, 16, 32, {{8, 16, 16}})),
            (Words{"subgroups of 16", kDot, "cooperative matrices of 8x16x16"}));
  EXPECT_EQ(Chosen(OfferWith(0x8086, 8, 32, {{8, 8, 16}})),
            (Words{"subgroups of 8", kDot, "cooperative matrices of 8x8x16"}));
  EXPECT_EQ(Chosen(OfferWith(0x8086, 8, 32)), (Words{"subgroups of 16", kDot}));
  EXPECT_EQ(Chosen(OfferWith(0x5143, 64, 128, {{64, 64, 16}})), (Words{"subgroups of 64", kDot}));
}

TEST(Features, LeaveOutMatricesThatAreEmulatedOrSumInHalves) {
  Offer offer = OfferWith(0x1002, 32, 64, {{16, 16, 16}});
  offer.driver = VK_DRIVER_ID_AMD_PROPRIETARY;
  EXPECT_EQ(Chosen(offer).size(), 2);
  offer.fast_mixed_dot = true;
  EXPECT_EQ(Chosen(offer).size(), 3);
  offer.matrices[0].CType = offer.matrices[0].ResultType = VK_COMPONENT_TYPE_FLOAT16_KHR;
  EXPECT_EQ(Chosen(offer).size(), 2);
}

TEST(Features, NeedFullSubgroupsOfAKnownSize) {
  Offer fixed = OfferWith(0x13b5, 16, 16);
  Offer varying = OfferWith(0x8086, 8, 32);
  fixed.sizes.requiredSubgroupSizeStages = varying.sizes.requiredSubgroupSizeStages = 0;
  EXPECT_EQ(Chosen(fixed), (Words{"subgroups of 16", kDot}));
  EXPECT_FALSE(ChooseFeatures(fixed, Level::kDot).require_lanes);
  EXPECT_EQ(Chosen(varying), Words{});
  fixed.full_subgroups = false;
  EXPECT_EQ(Chosen(fixed), Words{});

  Offer few = OfferWith(0x8086, 8, 32);
  few.sizes.maxComputeWorkgroupSubgroups = 4;
  EXPECT_EQ(Chosen(few, Level::kSubgroups), Words{"subgroups of 32"});
  few.subgroups.supportedOperations = VK_SUBGROUP_FEATURE_BASIC_BIT;
  EXPECT_EQ(Chosen(few), Words{});
}

constexpr uint64_t kMiB = 1 << 20;
constexpr uint32_t kLocal = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
constexpr uint32_t kCoherent = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
constexpr uint32_t kCached = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
constexpr uint32_t kOwnHeap = VK_MEMORY_HEAP_DEVICE_LOCAL_BIT;

Heaps HeapsOf(bool unified, const std::vector<VkMemoryHeap>& heaps, const std::vector<VkMemoryType>& types) {
  Heaps made = {
      {.memoryTypeCount = static_cast<uint32_t>(types.size()), .memoryHeapCount = static_cast<uint32_t>(heaps.size())},
      unified};
  std::ranges::copy(heaps, made.memory.memoryHeaps);
  std::ranges::copy(types, made.memory.memoryTypes);
  return made;
}

TEST(Heaps, ACardUsesNeitherItsWindowNorTheSystemsMemoryForWeights) {
  const Heaps card = HeapsOf(false, {{6000 * kMiB, kOwnHeap}, {16000 * kMiB, 0}, {246 * kMiB, kOwnHeap}},
                             {{0, 1}, {kLocal, 0}, {kCoherent, 1}, {kCoherent | kCached, 1}, {kLocal | kCoherent, 2}});
  EXPECT_EQ(card.TypesFor(gpu::Memory::kDevice), Types{1});
  EXPECT_EQ(card.TypesFor(gpu::Memory::kUpload), (Types{3, 4}));
  EXPECT_EQ(card.TypesFor(gpu::Memory::kReadBack), (Types{3, 4}));
  EXPECT_EQ(card.TypesFor(gpu::Memory::kReadBack, 0b111), Types{2});
  EXPECT_EQ(card.TotalBytes(), 6000 * kMiB);

  EXPECT_EQ(card.FreeBytes({.heapBudget = {5000 * kMiB}, .heapUsage = {300 * kMiB}}, {100 * kMiB}, 1), 4700 * kMiB);
  EXPECT_EQ(card.FreeBytes({.heapBudget = {200 * kMiB}, .heapUsage = {300 * kMiB}}, {}, {}), 0);
  EXPECT_EQ(card.FreeBytes({}, {800 * kMiB}, {}), 4000 * kMiB);
}

TEST(Heaps, AProcessorWithASmallPartSetAsideAlsoUsesTheSystemsMemory) {
  const Heaps heaps = HeapsOf(true, {{500 * kMiB, kOwnHeap}, {8000 * kMiB, 0}},
                              {{kLocal | VK_MEMORY_PROPERTY_DEVICE_COHERENT_BIT_AMD, 0},
                               {kLocal, 0},
                               {kCoherent | kCached, 1},
                               {kCoherent, 1}});
  EXPECT_EQ(heaps.TypesFor(gpu::Memory::kDevice), (Types{1, 3}));
  EXPECT_EQ(heaps.FreeBytes({}, {}, {}), 6800 * kMiB);
  EXPECT_EQ(heaps.FreeBytes({}, {}, 1000 * kMiB), 1400 * kMiB);
}

TEST(Heaps, APhoneReadsBackFromCachedMemoryAndHasOnlyWhatTheSystemHas) {
  const Heaps phone =
      HeapsOf(true, {{8000 * kMiB, kOwnHeap}, {100 * kMiB, kOwnHeap}},
              {{kLocal | kCoherent, 0}, {kLocal | kCached, 0}, {kLocal | VK_MEMORY_PROPERTY_PROTECTED_BIT, 1}});
  EXPECT_EQ(phone.TypesFor(gpu::Memory::kDevice), Types{0});
  EXPECT_EQ(phone.TypesFor(gpu::Memory::kUpload), Types{0});
  EXPECT_EQ(phone.TypesFor(gpu::Memory::kReadBack), Types{1});
  EXPECT_EQ(phone.TotalBytes(), 8000 * kMiB);
  EXPECT_EQ(phone.FreeBytes({}, {}, 3000 * kMiB), 3000 * kMiB);
}

}  // namespace
}  // namespace lodger::vulkan
