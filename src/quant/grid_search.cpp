#include "quant/grid_search.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "base/half.h"
#include "quant/block_layout.h"
#include "quant/lanes.h"

namespace lodger {
namespace {

// A group is the weights that share a step. Each of a vector's lanes works on a group of its own, so the code below
// reads as if for one group, and the order of its sums does not depend on the machine.
using lanes::Floats;
using lanes::Ints;
using lanes::Max;
using lanes::Min;
using lanes::Round;
using lanes::Splat;

constexpr int kLanes = 4;
constexpr int kMaxGroup = 32;
constexpr int kMaxGroupsInBlock = 16;

// Every format rounds a smaller weight to zero, and none holds a larger one. Within this range the sums neither
// overflow nor turn subnormal, so the thread's denormal mode does not matter.
constexpr float kSmallest = 0x1p-32F;
constexpr float kLargest = 0x1p29F;

// The values step * level + floor.
struct Grid {
  Floats step{};
  Floats floor{};
};

// Keeps, in each lane, the pair of values that came with the least error.
struct Best {
  Floats error = Splat(std::numeric_limits<float>::infinity());
  Grid grid;

  void Offer(Floats its_error, Grid candidate) {
    const Ints better = its_error < error;
    error = better ? its_error : error;
    grid = {better ? candidate.step : grid.step, better ? candidate.floor : grid.floor};
  }
};

Floats Divide(Floats above, Floats below) { return below != 0 ? above / (below != 0 ? below : Splat(1)) : Floats{}; }

Floats RoundToHalf(Floats values) {
  for (int lane = 0; lane < kLanes; ++lane) values[lane] = HalfToFloat(FloatToHalf(values[lane]));
  return values;
}

// Four groups that follow each other. Any beyond the end of `weights` are zeros.
class Groups {
 public:
  void Read(const WeightFormat& format, std::span<const float> weights) {
    size_ = format.group;
    trials_ = 8 + 7 * (format.code_bits - 4);
    has_floor_ = format.has_minimum;
    floor_may_rise_ = format.sub_bits == 0;
    lowest_ = Splat(static_cast<float>(-format.code_bias));
    highest_ = lowest_ + static_cast<float>((1 << format.code_bits) - 1);
    Transpose(weights);
    Weigh();
  }

  bool fits(int lane) const { return unfit_[lane] == 0; }

  Grid Search() const { return has_floor_ ? SearchWithFloor() : SearchThroughZero(); }

  Floats ErrorOf(Grid grid) const {
    const Floats inverse = Divide(Splat(1), grid.step);
    Floats error{};
    for (int i = 0; i < size_; ++i) {
      const Floats above = value_[i] - grid.floor;
      const Floats miss = above - grid.step * Level(above * inverse);
      error += importance_[i] * miss * miss;
    }
    return error;
  }

  // Lane n's codes go to codes + n * group.
  void WriteCodes(Grid grid, uint8_t* codes) const {
    const Floats inverse = Divide(Splat(1), grid.step);
    for (int i = 0; i < size_; i += 4) {
      Ints four{};
      for (int j = 0; j < 4; ++j) {
        four |= __builtin_convertvector(Level((value_[i + j] - grid.floor) * inverse) - lowest_, Ints) << (8 * j);
      }
      for (int lane = 0; lane < kLanes; ++lane) lanes::Store<int32_t>(&codes[lane * size_ + i], four[lane]);
    }
  }

 private:
  void Transpose(std::span<const float> weights) {
    static constexpr std::array<float, kMaxGroup> kZeros{};
    const auto group = [&](size_t lane) {
      return lane * size_ < weights.size() ? &weights[lane * size_] : kZeros.data();
    };
    const std::array<const float*, kLanes> from = {group(0), group(1), group(2), group(3)};
    unfit_ = Ints{};
    for (int i = 0; i < size_; ++i) {
      value_[i] = Floats{from[0][i], from[1][i], from[2][i], from[3][i]};
      const Ints magnitude = lanes::MagnitudeBits(value_[i]);
      const Ints unfit = magnitude > std::bit_cast<int32_t>(kLargest);
      value_[i] = (unfit | (magnitude < std::bit_cast<int32_t>(kSmallest))) ? Floats{} : value_[i];
      unfit_ |= unfit;
    }
  }

  // An error in a large weight costs the model more than the same error in a small one, so each error counts
  // 1 + weight^2 / (the mean of weight^2) times.
  void Weigh() {
    Floats squares{};
    least_ = most_ = value_[0];
    for (int i = 0; i < size_; ++i) {
      squares += value_[i] * value_[i];
      least_ = Min(least_, value_[i]);
      most_ = Max(most_, value_[i]);
    }
    const Floats per_square = Divide(Splat(static_cast<float>(size_)), squares);
    total_ = weighted_total_ = Floats{};
    for (int i = 0; i < size_; ++i) {
      importance_[i] = 1 + value_[i] * value_[i] * per_square;
      total_ += importance_[i];
      weighted_total_ += importance_[i] * value_[i];
    }
  }

  Floats Level(Floats steps) const { return Round(Min(Max(steps, lowest_), highest_)); }

  // Rounds the weights to levels at this many a unit, and offers the step that suits those levels best.
  void TryThroughZero(Floats inverse, Best& best) const {
    Floats cross{};
    Floats squares{};
    for (int i = 0; i < size_; ++i) {
      const Floats level = Level(value_[i] * inverse);
      const Floats weighted = importance_[i] * level;
      cross += weighted * value_[i];
      squares += weighted * level;
    }
    const Floats step = Divide(cross, squares);
    best.Offer(-step * cross, {step});  // the error, less a constant
  }

  // The levels reach one further below zero than above, so the largest weight goes to that end, whatever its sign.
  // It starts a level beyond the end and moves inwards, the further the more levels there are to spare.
  Grid SearchThroughZero() const {
    const Floats unit = Divide(Splat(1), -least_ > most_ ? least_ : most_);
    Best best;
    for (int i = 0; i < trials_; ++i) TryThroughZero((lowest_ - 1 + 0.3F * static_cast<float>(i)) * unit, best);
    return best.grid;
  }

  // Rounds the weights to this grid, and offers the grid that suits those levels best.
  void TryWithFloor(Grid grid, Best& best) const {
    const Floats inverse = Divide(Splat(1), grid.step);
    const Floats mean = weighted_total_ / total_;
    Floats sum{};
    Floats cross{};
    Floats squares{};
    for (int i = 0; i < size_; ++i) {
      const Floats level = Level((value_[i] - grid.floor) * inverse);
      const Floats weighted = importance_[i] * level;
      sum += weighted;
      cross += weighted * (value_[i] - mean);
      squares += weighted * level;
    }
    const Floats mean_level = sum / total_;
    const Floats spread = squares - sum * mean_level;
    Floats step = spread > 0.25F ? Divide(cross, spread) : grid.step;
    Floats floor = mean - step * mean_level;
    if (!floor_may_rise_) {
      step = floor > 0 ? Divide(cross + mean * sum, squares) : step;
      floor = Min(floor, Floats{});
    }
    const Floats offset = floor + step * mean_level - mean;
    best.Offer(step * (step * spread - 2 * cross) + total_ * offset * offset, {step, floor});  // less a constant
  }

  // Lets each end of the grid fall short of the outermost weight, or pass it, by parts of a step.
  Grid SearchWithFloor() const {
    static constexpr std::array<float, 6> kOverhangs = {-0.9F, -0.6F, -0.3F, 0, 0.25F, 0.5F};
    const Floats least = floor_may_rise_ ? least_ : Min(least_, Floats{});
    Best best;
    for (const float below : kOverhangs) {
      for (const float above : kOverhangs) {
        const Floats step = (most_ - least) / (highest_ + below + above);
        TryWithFloor({step, least + below * step}, best);
      }
    }
    return best.grid;
  }

  std::array<Floats, kMaxGroup> value_;
  std::array<Floats, kMaxGroup> importance_;
  Floats least_;
  Floats most_;
  Floats total_;           // of importance
  Floats weighted_total_;  // of importance * value
  Floats lowest_;          // level
  Floats highest_;
  Ints unfit_;
  int size_ = 0;
  int trials_ = 0;  // of SearchThroughZero
  bool has_floor_ = false;
  bool floor_may_rise_ = false;  // above zero
};

// Formats whose block is one group, with its step and floor stored as halves.
void EncodeSmallBlocks(WeightType type, std::span<const float> weights, std::byte* row) {
  const WeightFormat& format = FormatOf(type);
  Groups groups{};
  BlockFields fields{};
  std::array<uint8_t, size_t{kLanes} * kMaxGroup> codes{};
  while (!weights.empty()) {
    groups.Read(format, weights);
    const Grid ideal = groups.Search();
    const Grid stored = {RoundToHalf(ideal.step), RoundToHalf(ideal.floor)};
    groups.WriteCodes(stored, codes.data());
    for (int lane = 0; lane < kLanes && !weights.empty(); ++lane) {
      fields.scale = FloatToHalf(stored.step[lane]);
      fields.minimum = FloatToHalf(stored.floor[lane]);
      if (!groups.fits(lane) || !IsFiniteHalf(fields.scale) || !IsFiniteHalf(fields.minimum)) fields.scale = kNanHalf;
      std::copy_n(&codes[static_cast<size_t>(lane) * kMaxGroup], kMaxGroup, fields.code.begin());
      JoinBlock(type, fields, row);
      row += format.block_bytes;
      weights = weights.subspan(kMaxGroup);
    }
  }
}

// The nearest half that is no closer to zero, so that a sub-scale never needs more than its range.
uint16_t HalfAwayFromZero(float value) {
  const uint16_t half = FloatToHalf(value);
  return std::fabs(HalfToFloat(half)) < std::fabs(value) ? half + 1 : half;
}

// Stores the multiples of the block's scale and minimum that serve these groups best, and their codes.
void ChooseMultiples(const WeightFormat& format, const Groups& groups, Grid ideal, size_t first, BlockFields& fields) {
  const Floats scale = Splat(HalfToFloat(fields.scale));
  const Floats minimum = Splat(HalfToFloat(fields.minimum));
  const Floats lowest = Splat(static_cast<float>(-format.sub_bias));
  const Floats highest = lowest + static_cast<float>((1 << format.sub_bits) - 1);
  const auto nearest = [&](Floats multiple) { return Round(Min(Max(multiple, lowest), highest)); };
  const int floor_reach = format.has_minimum ? 1 : 0;
  Best multiples;
  for (int i = -1; i <= 1; ++i) {
    const Floats sub_scale = nearest(Divide(ideal.step, scale) + static_cast<float>(i));
    // A change of step moves the floor the other way, to keep the middle of the grid in place.
    const Floats floor = ideal.floor - (scale * sub_scale - ideal.step) * static_cast<float>(1 << format.code_bits) / 2;
    for (int j = -floor_reach; j <= floor_reach; ++j) {
      const Floats sub_minimum = nearest(Divide(-floor, minimum) + static_cast<float>(j));
      multiples.Offer(groups.ErrorOf({scale * sub_scale, -(minimum * sub_minimum)}), {sub_scale, sub_minimum});
    }
  }
  const auto [sub_scale, sub_minimum] = multiples.grid;
  groups.WriteCodes({scale * sub_scale, -(minimum * sub_minimum)}, &fields.code[first * format.group]);
  for (int lane = 0; lane < kLanes; ++lane) {
    fields.sub_scale[first + lane] = static_cast<uint8_t>(sub_scale[lane] - lowest[lane]);
    fields.sub_minimum[first + lane] = static_cast<uint8_t>(sub_minimum[lane]);
  }
}

// Formats whose groups store their step and floor as small multiples of the block's scale and minimum.
void EncodeLargeBlocks(WeightType type, std::span<const float> weights, std::byte* row) {
  const WeightFormat& format = FormatOf(type);
  const size_t part_weights = size_t{kLanes} * format.group;
  const size_t part_count = format.block_weights / part_weights;
  const auto furthest_multiple = static_cast<float>(format.sub_bias ? -format.sub_bias : (1 << format.sub_bits) - 1);
  std::array<Groups, kMaxGroupsInBlock / kLanes> parts{};
  std::array<Grid, kMaxGroupsInBlock / kLanes> ideal;
  for (; !weights.empty(); weights = weights.subspan(format.block_weights), row += format.block_bytes) {
    bool fits = true;
    float widest_step = 0;
    float depth = 0;
    for (size_t part = 0; part < part_count; ++part) {
      parts[part].Read(format, weights.subspan(part * part_weights));
      ideal[part] = parts[part].Search();
      for (int lane = 0; lane < kLanes; ++lane) {
        fits = fits && parts[part].fits(lane);
        if (std::fabs(ideal[part].step[lane]) > std::fabs(widest_step)) widest_step = ideal[part].step[lane];
        depth = std::max(depth, -ideal[part].floor[lane]);
      }
    }
    BlockFields fields{};
    fields.scale = HalfAwayFromZero(widest_step / furthest_multiple);
    fields.minimum = HalfAwayFromZero(depth / furthest_multiple);
    if (fits && IsFiniteHalf(fields.scale) && IsFiniteHalf(fields.minimum)) {
      for (size_t part = 0; part < part_count; ++part) {
        ChooseMultiples(format, parts[part], ideal[part], part * kLanes, fields);
      }
    } else {
      fields.scale = kNanHalf;
    }
    JoinBlock(type, fields, row);
  }
}

}  // namespace

void EncodeBySearch(WeightType type, std::span<const float> weights, std::byte* row) {
  if (FormatOf(type).sub_bits == 0) {
    EncodeSmallBlocks(type, weights, row);
  } else {
    EncodeLargeBlocks(type, weights, row);
  }
}

}  // namespace lodger
