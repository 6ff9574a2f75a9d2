#include "base/exact_math.h"

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numbers>

namespace lodger::exact {
namespace {

// Each leading part has enough trailing zeros that its product with a whole number in range is exact.
constexpr double kLn2High = 0x1.62e42feep-1;
constexpr double kLn2Low = 0x1.a39ef35793c76p-33;
constexpr std::array<double, 3> kHalfPi = {0x1.921fb4p0, 0x1.4442dp-24, 0x1.8469898cc517p-48};

constexpr auto kInverseFactorials = [] {
  std::array<double, 20> inverse{1};
  double factorial = 1;
  for (size_t n = 1; n < inverse.size(); ++n) inverse[n] = 1 / (factorial *= static_cast<double>(n));
  return inverse;
}();

double Nearest(double x) {
  constexpr double kShift = 0x1.8p52;
  return (x + kShift) - kShift;
}

// The sum over i of x^i / (first + step * i)!, for first + step * i up to `last`.
double FactorialSeries(double x, int first, int step, int last) {
  double sum = 0;
  for (int n = last; n >= first; n -= step) sum = sum * x + kInverseFactorials[n];
  return sum;
}

}  // namespace

double Exp(double x) {
  if (x < -708) return 0;
  if (!(x <= 709)) return x * std::numeric_limits<double>::infinity();
  const double twos = Nearest(x * std::numbers::log2e);
  const double rest = (x - twos * kLn2High) - twos * kLn2Low;
  return FactorialSeries(rest, 0, 1, 13) * std::bit_cast<double>((static_cast<int64_t>(twos) + 1023) << 52);
}

double Log(double x) {
  using Limits = std::numeric_limits<double>;
  if (x == 0) return -Limits::infinity();
  if (!(x > 0)) return Limits::quiet_NaN();
  if (x > Limits::max()) return x;
  const int lift = x < Limits::min() ? 54 : 0;
  const auto bits = std::bit_cast<int64_t>(lift != 0 ? x * 0x1p54 : x);
  auto twos = static_cast<double>((bits >> 52) - 1023 - lift);
  auto mantissa = std::bit_cast<double>((bits & ((int64_t{1} << 52) - 1)) | (int64_t{1023} << 52));
  if (mantissa > std::numbers::sqrt2) {
    mantissa /= 2;
    twos += 1;
  }
  // log(m) = 2 atanh((m - 1) / (m + 1))
  const double ratio = (mantissa - 1) / (mantissa + 1);
  double series = 0;
  for (int n = 21; n >= 1; n -= 2) series = series * (ratio * ratio) + 1.0 / n;
  return twos * kLn2High + (2 * ratio * series + twos * kLn2Low);
}

double Pow(double base, double exponent) { return Exp(exponent * Log(base)); }

SineCosine SinCos(double angle) {
  const double quarters = Nearest(angle * (2 * std::numbers::inv_pi));
  double rest = angle;
  for (const double part : kHalfPi) rest -= quarters * part;
  const double sine = rest * FactorialSeries(-rest * rest, 1, 2, 17);
  const double cosine = FactorialSeries(-rest * rest, 0, 2, 16);
  switch (static_cast<int64_t>(quarters) & 3) {
    case 0:
      return {sine, cosine};
    case 1:
      return {cosine, -sine};
    case 2:
      return {-sine, -cosine};
    default:
      return {-cosine, sine};
  }
}

}  // namespace lodger::exact
