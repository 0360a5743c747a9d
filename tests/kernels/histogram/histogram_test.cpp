#include "kernels/histogram/histogram.hpp"

#include <algorithm>
#include <cmath>
#include <future>
#include <random>

#include "core/buffer.hpp"
#include "core/error.hpp"
#include "kernels/quantile/extent.hpp"
#include "support/devices.hpp"

namespace rankfold::histogram {
namespace {

using Histogram = test::OnEachDevice;
RANKFOLD_ON_EACH_DEVICE(Histogram);

/// The definition: a search among the edges.
int reference_slot(const Binning& binning, double x) {
  if (std::isnan(x)) return binning.nan();
  if (x < binning.lo) return binning.below();
  if (x > binning.hi) return binning.above();
  int bin = 0;
  for (int step = most_bins / 2; step > 0; step /= 2) {
    if (bin + step < binning.bins && binning.edge(bin + step) <= x) bin += step;
  }
  return bin;
}

/// An array of any type, and its values as float64.
struct Sample {
  DType dtype;
  std::vector<std::byte> bytes;
  std::vector<double> values;

  Sample(DType type, std::vector<std::byte> stored) : dtype(type), bytes(std::move(stored)) {
    visit(dtype, [&]<class T>(T element) {
      for (std::size_t offset = 0; offset < bytes.size(); offset += sizeof(T)) {
        std::memcpy(&element, &bytes[offset], sizeof(T));
        values.push_back(static_cast<double>(element));
      }
    });
  }

  static Sample of(const std::vector<double>& doubles) {
    const auto* first = reinterpret_cast<const std::byte*>(doubles.data());
    return {DType::float64, {first, first + doubles.size() * sizeof(double)}};
  }

  /// Any bit pattern: floats include NaN, infinities and subnormals.
  static Sample random(DType type, Index size) {
    std::mt19937 generator(size);
    std::vector<std::byte> stored(size * size_of(type));
    std::generate(stored.begin(), stored.end(), [&] { return static_cast<std::byte>(generator()); });
    return {type, stored};
  }
};

void expect_reference_counts(const Device& device, const Sample& sample, const Binning& binning) {
  ASSERT_TRUE(binning.usable());
  std::vector<Index> expected(binning.slots());
  for (const double value : sample.values) ++expected[reference_slot(binning, value)];
  const Buffer<std::byte> values(device, sample.bytes);
  auto counts = Buffer<Index>::zeros(device, binning.slots());
  dispatch(device, [&](const auto& on) {
    count(on, values.data(), sample.dtype, std::ssize(sample.values), binning, counts.data());
  });
  EXPECT_TRUE(counts.download() == expected)
      << name_of(sample.dtype) << ", " << sample.values.size() << " values, " << binning.bins << " bins";
}

TEST_P(Histogram, CountsEveryTypeInTablesOfEverySize) {
  for (const DType dtype : all_dtypes) {
    const double span = is_float(dtype) ? 3 : std::ldexp(0.4, 8 * static_cast<int>(size_of(dtype)));
    const Sample sample = Sample::random(dtype, 10007);
    for (const Index bins : {1, 256, 3000, 70000}) expect_reference_counts(device(), sample, {-span, span, bins});
  }
}

TEST_P(Histogram, CountsInTablesThatJustFitTheSmallestCardOrJustDoNot) {
  const Sample sample = Sample::random(DType::int16, 10007);
  for (const Index bins : {16381, 16382}) expect_reference_counts(device(), sample, {-30000, 30000, bins});
}

TEST_P(Histogram, CountsAnyNumberOfValues) {
  for (const Index size : {0, 1, 15, 17, 32769, 600001}) {
    expect_reference_counts(device(), Sample::random(DType::uint8, size), {0, 256, 256});
    if (size < 100000) expect_reference_counts(device(), Sample::random(DType::int16, size), {-9000, 9000, 40000});
  }
}

TEST_P(Histogram, CountsSkewedValuesInTheMostBins) {
  std::vector<double> values(20000, 0.25);
  for (std::size_t i = 0; i < values.size(); i += 3) values[i] = static_cast<double>(i) / 19000;
  expect_reference_counts(device(), Sample::of(values), {0, 1, most_bins});
}

TEST_P(Histogram, FindsTheFiniteExtent) {
  for (const DType dtype : all_dtypes) {
    for (const Index size : {0, 1, 70, 20011}) {
      const Sample sample = Sample::random(dtype, size);
      std::optional<std::pair<double, double>> expected;
      for (const double value : sample.values) {
        if (!std::isfinite(value)) continue;
        const auto [least, greatest] = expected.value_or(std::pair(value, value));
        expected = std::pair(std::min(least, value), std::max(greatest, value));
      }
      const Buffer<std::byte> values(device(), sample.bytes);
      Buffer<std::int64_t> keys(device(), quantile::empty_extent());
      dispatch(device(), [&](const auto& on) { quantile::widen(on, values.data(), dtype, size, keys.data()); });
      EXPECT_EQ(quantile::limits_of(keys.download()), expected) << name_of(dtype) << ", " << size << " values";
    }
  }
}

using HistogramOnGpu = test::OnGpu;

TEST_F(HistogramOnGpu, ThreadsLaunchOneKernelWithTablesOfDifferentSizes) {
  const Sample sample = Sample::random(DType::int16, 100);
  const auto count_often = [&](Index bins) {
    const auto own = open_gpu(gpu().info(), 1);
    for (int i = 0; i < 300; ++i) expect_reference_counts(*own, sample, {-30000, 30000, bins});
  };
  auto other = std::async(std::launch::async, count_often, 13000);
  count_often(16000);
  other.get();
}

TEST_F(HistogramOnGpu, ALaunchWithMoreSharedMemoryThanTheCardHasIsRefused) {
  GpuInfo tiny = gpu().info();
  tiny.shared_bytes_per_block = 64 * kibibyte - 1;
  EXPECT_THROW(expect_reference_counts(*open_gpu(tiny, 1), Sample::random(DType::uint8, 1), {0, 256, 256}), RunError);
}

TEST(Binning, PlacesValuesOnAndBesideEdgesHoweverNarrowTheBins) {
  std::mt19937_64 generator(1);
  std::uniform_real_distribution<double> uniform;
  int usable = 0;
  for (int trial = 0; trial < 20000; ++trial) {
    // Bins from half a unit in the last place upwards, often across a power of two, where that unit changes.
    const Index bins = 1 + static_cast<Index>(generator() % 40);
    const double centre = std::ldexp(trial % 2 ? 1 : uniform(generator) + 1, static_cast<int>(generator() % 40) - 20);
    const double span =
        centre * 0x1p-53 * static_cast<double>(bins) * std::exp2(uniform(generator) * (trial % 3 ? 2 : 60));
    const double lo = (trial % 4 < 2 ? centre : -centre) - span * uniform(generator);
    const Binning binning(lo, lo + span, bins);
    if (!binning.usable()) continue;
    ++usable;
    for (Index i = 0; i <= bins; ++i) {
      for (const double x :
           {std::nextafter(binning.edge(i), -1e300), binning.edge(i), std::nextafter(binning.edge(i), 1e300)}) {
        ASSERT_EQ(binning.slot(x), reference_slot(binning, x)) << "trial " << trial << ", edge " << i;
      }
    }
  }
  EXPECT_GT(usable, 10000);
}

TEST(Binning, RefusesEdgesThatAreNotFiniteAndIncreasing) {
  EXPECT_FALSE(Binning(1e17, 1e17 + 16, 256).usable());
  EXPECT_FALSE(Binning(-1e308, 1e308, 256).usable());
  EXPECT_FALSE(Binning(0, 1e-307, 256).usable());
}

}  // namespace
}  // namespace rankfold::histogram
