#pragma once

// Data that is built to break a bound.

#include "problem.hpp"

namespace rankfold::search {

struct Attack {
  const char* name;
  DType dtype;
  std::function<double(Problem&, double value, Index row, Index dim)> value;
};

inline double pattern(Index dim) { return std::sin(static_cast<double>(dim * dim + 1)); }

inline const std::vector<Attack>& attacks() {
  constexpr DType f32 = DType::float32, f64 = DType::float64;
  static const std::vector<Attack> all{
      {"normal", f32, [](Problem&, double v, Index, Index) { return v; }},
      {"far from the origin", f32, [](Problem&, double v, Index, Index) { return 1000 + v / 100; }},
      {"farther, in float64", f64, [](Problem&, double v, Index, Index dim) { return 1e9 * pattern(dim) + v; }},
      {"two distant clusters", f32,
       [](Problem&, double v, Index row, Index) { return (row % 2 ? 300 : -300) + v / 50; }},
      {"crowds far tighter than their distance", f32,
       [](Problem&, double v, Index row, Index dim) { return pattern(dim + row % 5 / 3) + v * 3e-6; }},
      {"crowds within crowds", f64,
       [](Problem&, double v, Index row, Index dim) {
         return pattern(dim + row % 2) + 1e-4 * pattern(dim + row % 4 + 9) + v * (row % 11 ? 1e-11 : 1e-3);
       }},
      {"a few large dimensions", f32, [](Problem&, double v, Index, Index dim) { return dim < 2 ? 100 * v : v; }},
      {"huge float32", f32, [](Problem&, double v, Index, Index) { return v * 1e37; }},
      {"subnormal float32", f32, [](Problem&, double v, Index, Index) { return v * 1e-42; }},
      {"huge float64", f64, [](Problem&, double v, Index, Index) { return v * 1e151; }},
      {"products that underflow", f64, [](Problem&, double v, Index, Index) { return v * 1e-161; }},
      {"subnormal float64", f64, [](Problem&, double v, Index, Index) { return v * 1e-320; }},
      {"rows of every size", f64,
       [](Problem&, double v, Index row, Index) { return std::ldexp(v, static_cast<int>(row * 37 % 900) - 450); }},
      {"values of every size", f32, [](Problem& p, double v, Index, Index) { return v * std::exp2(8 * p.normal()); }},
      {"near ties", f32,
       [](Problem&, double v, Index row, Index dim) { return pattern(dim + row % 3) * (1 + v * 1e-7); }},
      {"ties but for the last bit", f64,
       [](Problem&, double v, Index, Index dim) { return pattern(dim) * (1 + v * 1e-16); }},
      {"zero rows", f32, [](Problem&, double v, Index row, Index) { return row % 3 ? 0 : v; }},
      {"all rows equal", f32, [](Problem&, double, Index, Index dim) { return pattern(dim); }},
      {"all zero", f32, [](Problem&, double, Index, Index) { return 0.0; }},
      {"sparse", f32, [](Problem&, double v, Index, Index) { return std::fabs(v) > 2.2 ? v : 0; }},
      {"a lattice", DType::int8, [](Problem&, double v, Index, Index) { return std::round(v / 2); }},
      // One value sets the scale, so that the others all round the same way. Estimates are then as wrong as they can
      // be.
      {"every rounding one way", f32,
       [](Problem&, double v, Index row, Index dim) {
         if (row % 7 < 4) return 0.0;
         return dim == 0 ? 127 : 40 + (row % 7 == 4 ? 0.499 : row % 7 == 5 ? 0.501 : 0.02 * v) + 0.001 * v;
       }},
  };
  return all;
}

}  // namespace rankfold::search
