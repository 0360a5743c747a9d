// The processor's own correctly rounded operations are the reference.

#include <gtest/gtest.h>

#include <cmath>
#include <initializer_list>
#include <limits>
#include <random>

#include "kernels/exact/terms.hpp"

namespace rankfold::exact {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double largest = std::numeric_limits<double>::max();
constexpr double least = std::numeric_limits<double>::denorm_min();

Accumulator sum_of(std::initializer_list<double> terms) {
  Accumulator sum{};
  for (const double term : terms) add(sum, term);
  return sum;
}

Accumulator squares_of(std::initializer_list<double> terms) {
  Accumulator sum{};
  for (const double term : terms) add_product(sum, term, term);
  return sum;
}

std::uint64_t bits(double value) { return bits_as<std::uint64_t>(value); }

// Short significands make ties common.
double random_double(std::mt19937_64& random, int exponent) {
  const auto significand = static_cast<std::int64_t>(random()) >> (11 + random() % 50);
  return std::ldexp(static_cast<double>(significand), std::min(exponent, 970));
}

TEST(Accumulator, RoundsAsAFusedMultiplyAddDoes) {
  std::mt19937_64 random(1);
  for (int trial = 0; trial < 10000; ++trial) {
    const int exponent = static_cast<int>(random() % 2300) - 1200;
    const double a = random_double(random, exponent / 2);
    const double b = random_double(random, exponent / 2);
    const double c = trial % 5 == 0 ? -a * b : random_double(random, exponent + static_cast<int>(random() % 200) - 100);
    Accumulator sum = sum_of({c});
    add_product(sum, a, b);
    ASSERT_EQ(bits(to_double(sum)), bits(std::fma(a, b, c) + 0.0)) << std::hexfloat << a << " " << b << " " << c;
  }
}

TEST(Accumulator, MeansRoundAsADivisionDoes) {
  std::mt19937_64 random(2);
  for (int trial = 0; trial < 5000; ++trial) {
    const double total = random_double(random, static_cast<int>(random() % 2100) - 1100);
    const auto count = static_cast<Index>(random() >> (11 + random() % 53)) + 1;
    ASSERT_EQ(bits(mean(sum_of({total}), count)), bits(total / static_cast<double>(count) + 0.0))
        << total << " " << count;
  }
}

TEST(Accumulator, AFarTermBreaksATie) {
  EXPECT_EQ(to_double(sum_of({0x1p1000, 0x1p947})), 0x1p1000);
  EXPECT_EQ(to_double(sum_of({0x1p1000, 0x1p947, least})), 0x1p1000 + 0x1p948);
  EXPECT_EQ(to_double(sum_of({largest, 0x1p970})), infinity);
  EXPECT_EQ(to_double(sum_of({largest, 0x1p970, -least})), largest);
}

TEST(Accumulator, MeansSurviveOverflowAndUnderflow) {
  EXPECT_EQ(mean(sum_of({largest, largest, largest}), 3), largest);
  EXPECT_EQ(root_mean(squares_of({largest, largest}), 2), largest);
  EXPECT_EQ(root_mean(squares_of({least, least, least}), 3), least);
  EXPECT_EQ(root_mean(squares_of({3, 4}), 4), 2.5);
  EXPECT_EQ(root_mean(squares_of({3, 4}), 2), std::sqrt(12.5));
  EXPECT_EQ(bits(root_mean(sum_of({}), 5)), 0U);
  EXPECT_TRUE(std::isnan(root_mean(sum_of({-1}), 1)));
  EXPECT_TRUE(std::isnan(root_mean(sum_of({}), 0)));
  EXPECT_TRUE(std::isnan(mean(sum_of({}), 0)));
}

TEST(Accumulator, KeepsTermsThatAreNotFiniteApart) {
  EXPECT_EQ(to_double(sum_of({infinity, -largest})), infinity);
  EXPECT_EQ(to_double(sum_of({-infinity, 1, -infinity})), -infinity);
  EXPECT_EQ(bits(to_double(sum_of({-infinity, infinity}))), bits(quiet_nan<double>()));
  EXPECT_EQ(bits(to_double(sum_of({-quiet_nan<double>(), 1}))), bits(quiet_nan<double>()));
  EXPECT_EQ(to_double(finite_part(sum_of({infinity, 2, quiet_nan<double>()}))), 2);
  Accumulator sum{};
  add_product(sum, infinity, 0.0);
  EXPECT_TRUE(std::isnan(to_double(sum)));
}

TEST(Accumulator, HoldsTheLargestSumThereCanBe) {
  Accumulator sum{};
  add_product(sum, -largest, largest);
  for (int doubling = 0; doubling < 62; ++doubling) merge(sum, Accumulator(sum));
  for (std::int64_t& limb : sum.limbs) limb = -limb;
  EXPECT_EQ(root_mean(sum, Index{1} << 62), largest);
}

TEST(Accumulator, WritesIntegersInDecimal) {
  Accumulator sum{};
  EXPECT_EQ(to_decimal(sum), "0");
  add_integer(sum, -1000);
  EXPECT_EQ(to_decimal(sum), "-1000");
  add_product(sum, ~std::uint64_t{0}, ~std::uint64_t{0});
  EXPECT_EQ(to_decimal(sum), "340282366920938463426481119284349107225");
}

}  // namespace
}  // namespace rankfold::exact
