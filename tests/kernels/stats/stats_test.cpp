#include "kernels/stats/stats.hpp"

#include <cmath>
#include <cstring>
#include <random>

#include "core/buffer.hpp"
#include "kernels/exact/terms.hpp"
#include "support/devices.hpp"

namespace rankfold::stats {
namespace {

using Moments = test::OnEachDevice;
RANKFOLD_ON_EACH_DEVICE(Moments);

/// One term at a time.
template <class T>
void expect_serial_sums(const Device& device, const std::vector<T>& values) {
  using Wide =
      std::conditional_t<std::is_integral_v<T>, std::conditional_t<std::is_signed_v<T>, Index, std::uint64_t>, double>;
  exact::Accumulator sum{};
  exact::Accumulator squares{};
  std::pair<double, double> limits{HUGE_VAL, -HUGE_VAL};
  for (const T stored : values) {
    const auto value = static_cast<Wide>(stored);
    const auto number = static_cast<double>(stored);
    exact::add_product(sum, std::isinf(number) ? static_cast<Wide>(std::abs(number)) : value, std::uint64_t{1});
    if (!std::isfinite(number)) continue;
    exact::add_product(squares, value, value);
    limits = {std::min(limits.first, number), std::max(limits.second, number)};
  }
  sum.carry();
  squares.carry();

  const Buffer<T> on_device(device, values);
  auto limbs = Buffer<std::int64_t>::zeros(device, limb_count);
  Buffer<std::int64_t> keys(device, quantile::empty_extent());
  dispatch(device, [&](const auto& on) {
    accumulate(on, on_device.data(), dtype_of<T>, on_device.size(), limbs.data(), keys.data());
  });
  const std::vector<std::int64_t> found = limbs.download();
  EXPECT_TRUE(exact::from_limbs(found) == sum) << name_of(dtype_of<T>);
  EXPECT_TRUE(exact::from_limbs(std::span(found).subspan(exact::limb_count)) == squares) << name_of(dtype_of<T>);
  EXPECT_TRUE(quantile::limits_of(keys.download()) == limits) << name_of(dtype_of<T>);
}

TEST_P(Moments, AreExactForAnyBitsOfEveryType) {
  std::mt19937_64 generator(1);
  for (const DType dtype : all_dtypes) {
    visit(dtype, [&]<class T>(T) {
      std::vector<T> values(70'001);
      for (T& value : values) {
        const std::uint64_t bits = generator();
        std::memcpy(&value, &bits, sizeof(T));
      }
      expect_serial_sums(device(), values);
    });
  }
}

TEST_P(Moments, AreExactWhereSumsInRegistersSeldomRound) {
  std::mt19937_64 generator(2);
  std::normal_distribution<float> normal;
  std::vector<float> values(1'000'003);
  for (float& value : values) value = std::ldexp(normal(generator), generator() % 100 == 0 ? -35 : 0);
  values[5] = -HUGE_VALF;
  expect_serial_sums(device(), values);
  for (float& value : values) value *= std::exp(9 * normal(generator));
  values[77] = NAN;
  expect_serial_sums(device(), values);
}

}  // namespace
}  // namespace rankfold::stats
