#pragma once

// A pair's value as docs/search.md defines it, in plain loops that share no code with the kernels.

#include <algorithm>
#include <cmath>
#include <vector>

#include "kernels/search/arithmetic.hpp"

namespace rankfold::search::reference {

using Row = std::vector<double>;

inline double dot(const Row& a, const Row& b) {
  double sum = 0;
  for (std::size_t dim = 0; dim < a.size(); ++dim) sum = std::fma(a[dim], b[dim], sum);
  return sum;
}

inline Row scaled(Row row) {
  double peak = 0;
  for (const double value : row) peak = std::max(peak, std::fabs(value));
  int exponent = 0;
  std::frexp(peak, &exponent);
  for (double& value : row) value = std::ldexp(value, -exponent);
  return row;
}

/// For a cosine, the rows must have been `scaled`.
inline double value(Measure measure, const Row& gallery, const Row& probe) {
  if (measure == Measure::ip) return dot(gallery, probe) + 0.0;
  if (measure == Measure::l2 || measure == Measure::l2sq) {
    double sum = 0;
    for (std::size_t dim = 0; dim < probe.size(); ++dim)
      sum = std::fma(gallery[dim] - probe[dim], gallery[dim] - probe[dim], sum);
    return measure == Measure::l2 ? std::sqrt(sum) : sum;
  }
  const double lengths = std::sqrt(dot(gallery, gallery) * dot(probe, probe));
  const double cosine = lengths > 0 ? std::clamp(dot(gallery, probe) / lengths, -1.0, 1.0) + 0.0 : 0;
  return measure == Measure::cosine ? cosine : 1 - cosine;
}

}  // namespace rankfold::search::reference
