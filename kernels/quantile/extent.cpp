#include "kernels/quantile/extent.hpp"

#include <algorithm>
#include <array>
#include <mutex>

#include "core/cpu/parallel.hpp"
#include "core/cpu/simd.hpp"

namespace rankfold::quantile {
namespace {

/// Keeps one extent for each vector lane, since the compiler may not reorder floating-point comparisons.
template <class T>
Extent<T> extent_of(const T* values, Index size, Among among) {
  auto extent = Extent<T>::of(among);
  constexpr int lanes = 64;
  std::array<typename Extent<T>::Value, lanes> least;
  std::array<typename Extent<T>::Value, lanes> greatest;
  least.fill(Extent<T>::largest);
  greatest.fill(Extent<T>::lowest);
  const Index whole = size - size % lanes;
  vectorised([&](auto) {
    for (Index i = 0; i < whole; i += lanes) {
#pragma omp simd
      for (int lane = 0; lane < lanes; ++lane) {
        const T value = values[i + lane];
        least[lane] = extent.lower(least[lane], value);
        greatest[lane] = Extent<T>::higher(greatest[lane], value);
      }
    }
  });
  extent.least = *std::min_element(least.begin(), least.end());
  extent.greatest = *std::max_element(greatest.begin(), greatest.end());
  for (Index i = whole; i < size; ++i) extent.add(values[i]);
  return extent;
}

}  // namespace

std::vector<std::int64_t> empty_extent() { return {no_key, no_key}; }

void widen(const Cpu& cpu, const void* values, DType dtype, Index size, std::int64_t* keys, Among among) {
  constexpr Index chunk_values = 512 * kibibyte;
  std::mutex turn;
  parallel_for(cpu.threads(), size, chunk_values, [&](Range chunk, int) {
    visit(dtype, [&]<class T>(T) {
      const Extent<T> extent = extent_of(static_cast<const T*>(values) + chunk.begin, chunk.size(), among);
      if (extent.empty()) return;
      const std::lock_guard lock(turn);
      keys[0] = std::min(keys[0], extent.least_key());
      keys[1] = std::min(keys[1], extent.greatest_key());
    });
  });
}

std::optional<std::pair<double, double>> limits_of(const std::vector<std::int64_t>& keys) {
  if (keys[0] == no_key) return std::nullopt;
  // Which of two zeros wins depends on their order. Adding zero makes either +0.
  return std::pair(from_ordered_key(keys[0]) + 0.0, -from_ordered_key(keys[1]) + 0.0);
}

}  // namespace rankfold::quantile
