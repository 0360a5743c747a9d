#include "core/gpu/cuda_for_each.cuh"
#include "kernels/denoise/swt/cuda_stationary_sweeps.hpp"

namespace rankfold::denoise {
namespace {

/// Arrays 0 and 1 have the approximations in turn, and the rest the details.
template <class Real>
struct Sweeps {
  Stationary<Real> plan;
  Ring ring;
  Signals signals;
  Real* memory;

  __device__ Real* array(int which, Index row) const { return memory + (which * signals.rows + row) * ring.length; }

  __device__ Real add_band(Real sum, const Real* values, Index place, Index step, const Real* taps) const {
    for (int k = 0; k < plan.taps; ++k, place = wrapped(place + step, ring.length))
      sum = fma(taps[k], values[place], sum);
    return sum;
  }
};

template <class Real>
void sweep_as(const Gpu& gpu, const Recipe& recipe, const Signals& signals, Scratch scratch) {
  const Ring ring = Ring::of(recipe, recipe.samples);
  const Sweeps<Real> all{Stationary<Real>(recipe), ring, signals,
                         scratch.take<Real>((recipe.levels + 2) * signals.rows * ring.length)};
  for_each(gpu, signals.rows, ring.length, [all] __device__(Index row, Index place) {
    const Real* signal = static_cast<const Real*>(all.signals.input) + row * all.plan.samples;
    all.array(0, row)[place] =
        Centring<Real>::of(all.signals.findings.rows[row]).centre(signal[all.plan.sample_at(place - all.ring.halo)]);
  });
  for (int j = 1; j <= recipe.levels; ++j) {
    for_each(gpu, signals.rows, ring.length, [all, j] __device__(Index row, Index place) {
      const auto filter = [&](const Real* taps) {
        return all.add_band(0, all.array((j - 1) % 2, row), place, Index{1} << (j - 1), taps);
      };
      all.array(j % 2, row)[place] = filter(all.plan.filters.analysis.low);
      all.array(j + 1, row)[place] = shrunk(filter(all.plan.filters.analysis.high),
                                            all.plan.cutoff(all.signals.findings, row, j), all.plan.shrink);
    });
  }
  for (int j = recipe.levels; j >= 1; --j) {
    for_each(gpu, signals.rows, j > 1 ? ring.length : recipe.samples, [all, j] __device__(Index row, Index i) {
      const Index place = j > 1 ? i : i + all.ring.halo;
      const Index step = -(Index{1} << (j - 1));
      const FilterPair<Real>& filters = all.plan.filters.synthesis;
      Real sum = 0;
      if (j < all.plan.levels || all.plan.keeps_approximation)
        sum = all.add_band(sum, all.array(j % 2, row), place, step, filters.low);
      if (all.plan.kept.has(j)) sum = all.add_band(sum, all.array(j + 1, row), place, step, filters.high);
      if (j > 1) all.array((j - 1) % 2, row)[place] = sum;
      if (j == 1)
        static_cast<Real*>(all.signals.output)[row * all.plan.samples + i] =
            all.plan.restore(sum, all.signals.findings.rows[row]);
    });
  }
}

}  // namespace

Index sweeping_bytes(const Recipe& recipe, DType dtype, Index rows) {
  return round_up((recipe.levels + 2) * rows * Ring::of(recipe, recipe.samples).length * size_of(dtype),
                  device_alignment);
}

void sweep_levels(const Gpu& gpu, const Recipe& recipe, const Signals& signals, Scratch scratch) {
  (signals.dtype == DType::float32 ? sweep_as<float> : sweep_as<double>)(gpu, recipe, signals, scratch);
}

}  // namespace rankfold::denoise
