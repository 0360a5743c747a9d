#include "kernels/quantile/selection.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

#include "support/devices.hpp"

namespace rankfold::quantile {
namespace {

using Selecting = test::OnEachDevice;
RANKFOLD_ON_EACH_DEVICE(Selecting);

/// Random bytes, of which `mask` keeps some bits: with few, values repeat.
std::vector<std::byte> random_bytes(Index size, int mask) {
  std::mt19937 generator(size);
  std::vector<std::byte> bytes(size);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(generator() & mask);
  return bytes;
}

std::vector<double> sorted_finite(DType dtype, const std::byte* bytes, Index count, bool sizes = false) {
  std::vector<double> values(count);
  visit(dtype, [&]<class T>(T element) {
    for (Index i = 0; i < count; ++i) {
      std::memcpy(&element, bytes + i * sizeof(T), sizeof(T));
      values[i] = static_cast<double>(element);
    }
  });
  std::erase_if(values, [](double value) { return !std::isfinite(value); });
  for (double& value : values) value = sizes ? std::abs(value) : value;
  std::sort(values.begin(), values.end());
  return values;
}

Selection::Ranks spread_over(Index wanted) {
  return [wanted](Index count) {
    std::vector<Index> ranks(wanted);
    for (Index i = 0; i < wanted; ++i) ranks[i] = (count - 1) * (wanted - 1 - i) / (wanted - 1);
    return ranks;
  };
}

std::vector<double> at_ranks(const std::vector<double>& sorted, Index wanted) {
  std::vector<double> values;
  for (const Index rank : sorted.empty() ? std::vector<Index>{} : spread_over(wanted)(std::ssize(sorted))) {
    values.push_back(sorted[rank]);
  }
  return values;
}

TEST_P(Selecting, ALaterRoundNeedsEveryValueWithinTheBoundsAndNoOther) {
  constexpr Index count = 100'001;
  std::vector<float> ascending(count);
  for (Index i = 0; i < count; ++i) ascending[i] = static_cast<float>(i);
  const Buffer<float> values(device(), ascending);
  Selection selection = select_quantiles(device(), DType::float32, {0.5});
  selection.add({values.data(), DType::float32, count});
  selection.narrow();
  while (!selection.finished()) {
    const auto [least, greatest] = selection.bounds(0);
    const auto first = static_cast<Index>(std::ceil(least));
    const Index within = static_cast<Index>(greatest) + 1 - first;
    ASSERT_LT(within, count / 32);
    selection.add({values.data() + first + 1, DType::float32, within + 1});
    ASSERT_FALSE(selection.try_to_narrow());
    selection.add({values.data() + first, DType::float32, within});
    ASSERT_TRUE(selection.try_to_narrow());
  }
  EXPECT_EQ(selection.values(), std::vector<double>(2, 50'000));
}

TEST_P(Selecting, FindsWhatASortDoesForEveryTypeInAnyPieces) {
  for (const DType dtype : all_dtypes) {
    for (const auto& [count, mask, wanted] :
         {std::array{0, 255, 2}, {1, 255, 2}, {50'001, 255, 5}, {9001, 0x81, 7}, {9001, 0, 3}, {9001, 255, 300}}) {
      const auto bytes = random_bytes(count * size_of(dtype), mask);
      const Buffer<std::byte> values(device(), bytes);
      Selection selection(device(), dtype, {finite_keys(dtype)}, spread_over(wanted));
      for (; !selection.finished(); selection.narrow()) {
        selection.add({values.data(), dtype, count / 7});
        selection.add({values.data() + count / 7 * size_of(dtype), dtype, count - count / 7});
      }
      const std::vector<double> sorted = sorted_finite(dtype, bytes.data(), count);
      EXPECT_EQ(selection.count(), std::ssize(sorted));
      EXPECT_EQ(selection.values(), at_ranks(sorted, wanted)) << name_of(dtype) << ", " << count << ", " << mask;
    }
  }
}

TEST_P(Selecting, KeepsListsApartAndCanTakeSizes) {
  constexpr Index lists = 37;
  constexpr Index pitch = 1003;
  for (const DType dtype : {DType::float32, DType::float64}) {
    auto bytes = random_bytes(lists * pitch * size_of(dtype), 255);
    std::fill_n(bytes.begin(), pitch * size_of(dtype), std::byte{255});
    const Buffer<std::byte> values(device(), bytes);
    Selection selection(device(), dtype, std::vector(lists, finite_keys(dtype)), spread_over(4));
    for (; !selection.finished(); selection.narrow()) selection.add({values.data(), dtype, 1000, lists, pitch, true});
    for (Index list = 0; list < lists; ++list) {
      EXPECT_EQ(selection.values(list),
                at_ranks(sorted_finite(dtype, &bytes[list * pitch * size_of(dtype)], 1000, true), 4));
    }
  }
}

TEST_P(Selecting, TakesThreeRoundsForOrdinaryDoublesAndInterpolatesWithoutOverflow) {
  const auto find = [&](const std::vector<double>& numbers, const std::vector<double>& shares) {
    const Buffer<double> values(device(), numbers);
    Selection selection = select_quantiles(device(), DType::float64, shares);
    for (int round = 0; round < 3 && !selection.finished(); ++round, selection.narrow()) {
      selection.add({values.data(), DType::float64, values.size()});
    }
    EXPECT_TRUE(selection.finished());
    return quantiles_of(selection, shares);
  };
  std::vector<double> thirds(100'001);
  for (std::size_t i = 0; i < thirds.size(); ++i) thirds[i] = static_cast<double>(i) / 3;
  EXPECT_EQ(find(thirds, {0.75, 0, 0.5}), (std::vector{25'000.0, 0.0, 50'000.0 / 3}));
  std::vector<double> noise(1'000'001);
  std::ranges::generate(noise, [engine = std::mt19937(noise.size()), normal = std::normal_distribution()]() mutable {
    return normal(engine);
  });
  const std::vector<double> quartile = find(noise, {0.75});
  std::ranges::sort(noise);
  EXPECT_EQ(quartile, std::vector{noise[750'000]});
  EXPECT_EQ(find({-0x1p1023, 0x1p1023}, {0.25, 0.5, 1}), (std::vector{-0x1p1022, 0.0, 0x1p1023}));
}

}  // namespace
}  // namespace rankfold::quantile
