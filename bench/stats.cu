#include "bench/harness.hpp"
#include "kernels/quantile/selection.hpp"
#include "kernels/stats/stats.hpp"

namespace rankfold::bench {
namespace {

const std::vector<double> shares{0.05, 0.25, 0.5, 0.75, 0.95};

template <class T>
std::vector<double> quantiles(const Device& device, const T* values, Index size) {
  quantile::Selection selection = quantile::select_quantiles(device, dtype_of<T>, shares);
  for (; !selection.finished(); selection.narrow()) selection.add({values, dtype_of<T>, size});
  return quantile::quantiles_of(selection, shares);
}

/// Each result is first held to the CPU's.
template <class T>
void measure(const Bench& bench, const std::string& kind, double mean) {
  const std::string name = "stats: 1 GiB of " + std::string(name_of(dtype_of<T>)) + ", " + kind;
  if (!bench.wants(name)) return;
  const Gpu& gpu = bench.gpu();
  const Cpu cpu(gpu.threads());
  const auto values =
      tabulate<T>(gpu, gibibyte / sizeof(T), [mean] __device__(Index i) { return mean + 1000 * random_normal(1, i); });
  const std::vector<T> on_host = values.download();
  const Work work{static_cast<double>(values.bytes()), "GB/s"};

  auto limbs = Buffer<std::int64_t>::zeros(gpu, stats::limb_count);
  Buffer<std::int64_t> keys(gpu, quantile::empty_extent());
  const auto sum = [&] {
    stats::accumulate(gpu, values.data(), dtype_of<T>, values.size(), limbs.data(), keys.data());
  };
  std::vector<std::int64_t> expected(stats::limb_count);
  stats::accumulate(cpu, on_host.data(), dtype_of<T>, values.size(), expected.data(), quantile::empty_extent().data());
  sum();
  verify(limbs.download() == expected, name);
  bench.time(name + ", moments", "rankfold", work, sum);

  verify(quantiles(gpu, values.data(), values.size()) == quantiles(cpu, on_host.data(), values.size()), name);
  bench.time(name + ", five quantiles", "rankfold", work, [&] { quantiles(gpu, values.data(), values.size()); });
}

}  // namespace

void run(const Bench& bench) {
  measure<float>(bench, "far from zero", 1e6);
  measure<float>(bench, "normal", 0);
  measure<double>(bench, "normal", 0);
  measure<std::int16_t>(bench, "normal", 0);
}

}  // namespace rankfold::bench
