#include "kernels/exact/accumulator.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "kernels/exact/terms.hpp"

namespace rankfold::exact {
namespace {

constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr int least_exponent = -1074;
constexpr int significand_bits = 53;

// The top of a number: its magnitude is bits * 2^exponent, and a fraction of 2^exponent more if `inexact`.
struct Leading {
  Uint128 bits = 0;
  int exponent = 0;
  bool inexact = false;
  bool negative = false;
};

// Replaces the sum by its carried magnitude, and says whether it was negative.
bool take_sign(Accumulator& sum) {
  sum.carry();
  if (sum.limbs[digit_count - 1] >= 0) return false;
  for (int i = 0; i < digit_count; ++i) sum.limbs[i] = -sum.limbs[i];
  sum.carry();
  return true;
}

// At least 64 leading bits of sum / count, unless it is zero.
Leading leading_quotient(Accumulator sum, Index count) {
  Leading top;
  top.negative = take_sign(sum);
  int position = digit_count * digit_bits;
  const auto bit = [&](int at) { return at >= 0 && ((sum.limbs[at / digit_bits] >> (at % digit_bits)) & 1) != 0; };
  while (position > 0 && sum.limbs[position / digit_bits - 1] == 0) position -= digit_bits;
  while (position > 0 && !bit(position - 1)) --position;
  for (int taken = 0; taken < 128; ++taken) top.bits = (top.bits << 1) | (bit(--position) ? 1 : 0);
  top.exponent = position - units_digit * digit_bits;
  while (position > 0 && position % digit_bits != 0) top.inexact |= bit(--position);
  for (; position > 0; position -= digit_bits) top.inexact |= sum.limbs[position / digit_bits - 1] != 0;
  top.inexact = top.inexact || top.bits % count != 0;
  top.bits /= count;
  return top;
}

double nearest_double(Leading top) {
  bool half = false;
  while ((top.bits >> significand_bits) != 0 || top.exponent < least_exponent) {
    top.inexact = top.inexact || half;
    half = (top.bits & 1) != 0;
    top.bits >>= 1;
    ++top.exponent;
  }
  if (half && (top.inexact || (top.bits & 1) != 0)) ++top.bits;
  const double magnitude = std::ldexp(static_cast<double>(top.bits), top.exponent);
  return top.negative && magnitude != 0 ? -magnitude : magnitude;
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
  return not_finite(sum).value_or(nearest_double(leading_quotient(sum, count)));
}

double root_mean(const Accumulator& sum, Index count) {
  if (count == 0) return not_a_number;
  if (const auto special = not_finite(sum)) return *special > 0 ? infinity : not_a_number;
  Leading top = leading_quotient(sum, count);
  if (top.negative) return not_a_number;
  // An even power of two comes out of the root exactly, and what stays inside is far from overflow and underflow.
  const int outside = top.exponent / 2;
  top.exponent -= 2 * outside;
  return std::ldexp(std::sqrt(nearest_double(top)), outside);
}

Accumulator squared_deviations(const Accumulator& sum, const Accumulator& squares, Index count) {
  Accumulator size = finite_part(sum);
  take_sign(size);
  const auto exponent_of = [](int digit) { return (digit - units_digit) * digit_bits; };
  Accumulator result{};
  for (int i = 0; i < digit_count; ++i) {
    add_integer(result, Int128{squares.limbs[i]} * count, exponent_of(i));
    for (int j = 0; size.limbs[i] != 0 && j < digit_count; ++j) {
      if (size.limbs[j] != 0)
        add_integer(result, -Int128{size.limbs[i]} * size.limbs[j], exponent_of(i) + exponent_of(j));
    }
  }
  result.carry();
  Int128 remainder = 0;
  for (int i = digit_count - 1; i >= 0 && count > 0; --i) {
    remainder = (remainder << digit_bits) + result.limbs[i];
    result.limbs[i] = static_cast<std::int64_t>(remainder / count);
    remainder %= count;
  }
  if (remainder != 0) result.limbs[0] |= 1;
  return result;
}

std::string to_decimal(const Accumulator& sum) {
  Accumulator rest = finite_part(sum);
  const bool negative = take_sign(rest);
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
