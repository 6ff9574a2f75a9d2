// Elementary functions built from IEEE additions, multiplications and divisions alone. Math libraries differ in their
// last bits, so whatever reaches logits or sampling uses these, which give the same bits on every platform.
#pragma once

namespace lodger::exact {

// Each is within a few units in the last place.
double Exp(double x);  // 0 below -708
double Log(double x);
double Pow(double base, double exponent);  // base > 0

struct SineCosine {
  double sine;
  double cosine;
};
SineCosine SinCos(double angle);  // |angle| < 2^30

}  // namespace lodger::exact
