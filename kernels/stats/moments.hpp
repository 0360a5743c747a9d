#pragma once

// From exact power sums to the true moments, each rounded once, for host and device.

#include "kernels/stats/estimated_moments.hpp"

namespace rankfold::stats {

/// The room that it takes, for sums of up to so many limbs.
RANKFOLD_HD int moments_room(int weight_limbs, int square_limbs) {
  return 5 * weight_limbs + square_limbs + 4 * exact::quotient_digits;
}

/// From the sums of the weights, and of the weighted values and squares. Without weights the first is the count.
RANKFOLD_HD Moments moments_of(const exact::BigNumber& weight, const exact::BigNumber& sum,
                               const exact::BigNumber& squares, std::int64_t* room) {
  if (const std::optional estimate = estimate_moments(weight, sum, squares)) return *estimate;
  const std::int64_t one = 1;
  const double total = divide(sum, {&one, 1}, room).rounded(), nan = quiet_nan<double>();
  if (weight.size == 0) return {total, nan, nan, nan};
  const double mean = divide(sum, weight, room).rounded();
  std::int64_t* for_divisor = room + (2 * weight.size + exact::quotient_digits);
  std::int64_t* for_dividend = for_divisor + (2 * weight.size + 1);
  const exact::Leading variance = divide(difference_of_products(squares, weight, sum, sum, for_dividend),
                                         difference_of_products(weight, weight, {}, {}, for_divisor), room);
  return {total, mean, variance.rounded(), variance.root()};
}

}  // namespace rankfold::stats
