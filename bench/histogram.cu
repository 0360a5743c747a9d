#include <cub/device/device_histogram.cuh>

#include "bench/harness.hpp"
#include "kernels/histogram/histogram.hpp"
#include "kernels/histogram/weights.hpp"

namespace rankfold::bench {
namespace {

/// Checks the GPU's counts against the CPU's on the first values, and their total on all, and then times it.
template <class T>
void measure(const Bench& bench, const std::string& name, const Buffer<T>& values, const histogram::Binning& binning) {
  const Gpu& gpu = bench.gpu();
  const auto count = [&](Index size, Buffer<Index>& counts) {
    histogram::count(gpu, values.data(), dtype_of<T>, size, binning, counts.data());
  };
  const std::vector<T> sample = gpu.fetch(values.data(), 4 * mebibyte);
  std::vector<Index> expected(binning.slots());
  histogram::count(Cpu(gpu.threads()), sample.data(), dtype_of<T>, std::ssize(sample), binning, expected.data());
  auto counts = Buffer<Index>::zeros(gpu, binning.slots());
  count(std::ssize(sample), counts);
  verify(counts.download() == expected, name);
  count(values.size(), counts);
  Index total = 0;
  for (const Index in_slot : counts.download()) total += in_slot;
  verify(total == values.size() + std::ssize(sample), name);

  bench.time(name, "rankfold", {static_cast<double>(values.bytes()), "GB/s"}, [&] { count(values.size(), counts); });
}

template <class T, class Level>
void measure_cub(const Bench& bench, const std::string& name, const Buffer<T>& values, int bins, Level lo, Level hi) {
  Buffer<int> counts(bench.gpu(), bins);
  std::size_t bytes = 0;
  const auto launch = [&](void* scratch) {
    check_cuda(cub::DeviceHistogram::HistogramEven(scratch, bytes, values.data(), counts.data(), bins + 1, lo, hi,
                                                   static_cast<int>(values.size()), bench.gpu().stream()),
               "CUB");
  };
  launch(nullptr);
  Buffer<std::byte> scratch(bench.gpu(), static_cast<Index>(bytes));
  bench.time(name, "CUB", {static_cast<double>(values.bytes()), "GB/s"}, [&] { launch(scratch.data()); });
}

void measure_bytes(const Bench& bench, bool equal) {
  const std::string name = equal ? "histogram: 1 GiB of bytes, all equal" : "histogram: 1 GiB of bytes, uniform";
  if (!bench.wants(name)) return;
  const auto values = tabulate<std::uint8_t>(bench.gpu(), gibibyte,
                                             [equal] __device__(Index i) { return equal ? 7 : random_bits(1, i); });
  measure(bench, name, values, {0, 256, 256});
  measure_cub(bench, name, values, 256, 0, 256);
}

/// Nine tenths of skewed values are equal.
template <class T>
void measure_floats(const Bench& bench, int bins, bool skewed) {
  const std::string name = "histogram: 1 GiB of " + std::string(name_of(dtype_of<T>)) + ", " + std::to_string(bins) +
                           " bins, " + (skewed ? "skewed" : "uniform");
  if (!bench.wants(name)) return;
  const auto values = tabulate<T>(bench.gpu(), gibibyte / sizeof(T), [skewed] __device__(Index i) {
    return skewed && random_uniform(2, i) < 0.9 ? 0.5 : random_uniform(1, i);
  });
  measure(bench, name, values, {0, 1, bins});
  if constexpr (sizeof(T) == 4) {
    if (bins <= 4096) measure_cub(bench, name, values, bins, 0.0F, 1.0F);
  }
}

/// Both passes: the weights' reach, and their sums.
template <class Device>
std::vector<Index> sum_weights(const Device& on, const float* values, const float* weights, Index size, int bins) {
  const histogram::Reach none;
  Buffer<Index> reach(on, std::vector(std::begin(none.least), std::end(none.least)));
  histogram::widen(on, {weights, DType::float32}, size, reach.data());
  const auto digits = histogram::Digits::of(reach.download(), size);
  const histogram::Slots slots{{0, 1, bins}};
  auto limbs = Buffer<Index>::zeros(on, slots.outer.slots() * digits.limbs());
  histogram::tally(on, {values, DType::float32}, {weights, DType::float32}, size, slots, digits, limbs.data());
  return limbs.download();
}

void measure_weights(const Bench& bench, int bins, bool skewed) {
  const std::string name =
      "histogram: 1 GiB of float32 with weights, " + std::to_string(bins) + " bins, " + (skewed ? "skewed" : "uniform");
  if (!bench.wants(name)) return;
  const Gpu& gpu = bench.gpu();
  const Index size = gibibyte / sizeof(float);
  const auto values = tabulate<float>(gpu, size, [skewed] __device__(Index i) {
    return skewed && random_uniform(2, i) < 0.9 ? 0.5 : random_uniform(1, i);
  });
  const auto weights = tabulate<float>(gpu, size, [] __device__(Index i) { return random_normal(3, i); });
  const auto launch = [&] { return sum_weights(gpu, values.data(), weights.data(), size, bins); };
  verify(launch() == sum_weights(Cpu(gpu.threads()), values.download().data(), weights.download().data(), size, bins),
         name);
  bench.time(name, "rankfold", {2.0 * values.bytes(), "GB/s"}, launch);
}

}  // namespace

void run(const Bench& bench) {
  for (const bool equal : {false, true}) measure_bytes(bench, equal);
  for (const int bins : {256, 4096, 50000, 1 << 20, 1 << 24}) {
    for (const bool skewed : {false, true}) measure_floats<float>(bench, bins, skewed);
  }
  measure_floats<double>(bench, 1000, false);
  for (const bool skewed : {false, true}) measure_weights(bench, 256, skewed);
}

}  // namespace rankfold::bench
