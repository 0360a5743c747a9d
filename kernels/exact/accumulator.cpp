#include "kernels/exact/accumulator.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "kernels/exact/big_number.hpp"

namespace rankfold::exact {
namespace {

constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
constexpr double infinity = std::numeric_limits<double>::infinity();

BigNumber number_in(Accumulator& sum) { return BigNumber::of(sum.limbs, digit_count, -units_digit); }

Leading leading_quotient(Accumulator sum, Index count) {
  std::int64_t digits[2], room[2 + quotient_digits];
  return divide(number_in(sum), BigNumber::of(count, digits), room);
}

std::optional<double> not_finite(const Accumulator& sum) {
  const bool above = sum.limbs[positive_infinity_limb] != 0;
  const bool below = sum.limbs[negative_infinity_limb] != 0;
  if (sum.limbs[nan_limb] != 0 || (above && below)) return not_a_number;
  if (above || below) return above ? infinity : -infinity;
  return std::nullopt;
}

}  // namespace

Accumulator from_limbs(std::span<const std::int64_t> limbs) {
  Accumulator sum{};
  std::ranges::copy(limbs.first<limb_count>(), sum.limbs);
  sum.carry();
  return sum;
}

void merge(Accumulator& total, const Accumulator& part) {
  for (int i = 0; i < limb_count; ++i) total.limbs[i] += part.limbs[i];
  total.carry();
}

Accumulator finite_part(Accumulator sum) {
  std::fill(sum.limbs + digit_count, sum.limbs + limb_count, 0);
  return sum;
}

double to_double(const Accumulator& sum) { return mean(sum, 1); }

double mean(const Accumulator& sum, Index count) {
  if (count == 0) return not_a_number;
  return not_finite(sum).value_or(leading_quotient(sum, count).rounded());
}

double root_mean(const Accumulator& sum, Index count) {
  if (count == 0) return not_a_number;
  if (const auto special = not_finite(sum)) return *special > 0 ? infinity : not_a_number;
  return leading_quotient(sum, count).root();
}

std::string to_decimal(const Accumulator& sum) {
  Accumulator rest = finite_part(sum);
  const bool negative = number_in(rest).negative;
  const std::span whole(rest.limbs + units_digit, rest.limbs + digit_count);
  std::string text;
  while (text.empty() || std::ranges::any_of(whole, [](std::int64_t digit) { return digit != 0; })) {
    std::int64_t remainder = 0;
    for (auto digit = whole.rbegin(); digit != whole.rend(); ++digit) {
      remainder = (remainder << digit_bits) + *digit;
      *digit = remainder / 10;
      remainder %= 10;
    }
    text.insert(text.begin(), static_cast<char>('0' + remainder));
  }
  return negative ? "-" + text : text;
}

}  // namespace rankfold::exact
