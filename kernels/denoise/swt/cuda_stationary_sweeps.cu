// At level j a thread takes places that are 2^(j - 1) apart, which share most of their inputs.

#include "core/gpu/cuda_launch.cuh"
#include "kernels/denoise/swt/cuda_stationary_sweeps.cuh"

namespace rankfold::denoise {
namespace {

constexpr int block_threads = 256, own_places = 12, group_taps = 8;

template <class Real>
struct Level {
  int number;
  Real *finer, *coarser, *detail;
  Index length;

  __device__ Index stride() const { return Index{1} << (number - 1); }
  RANKFOLD_HD Index tasks() const { return ceil_div(length, Index{own_places} << (number - 1)) << (number - 1); }

  /// Of the thread's first output, in block row y.
  __device__ Index own_place() const {
    const Index task = Index{blockIdx.x} * block_threads + threadIdx.x;
    return task + (task & -stride()) * (own_places - 1);
  }

  /// Calls `body(first_tap, inputs)` for groups of taps, with the values that they weigh.
  template <int direction, class Body>
  __device__ __forceinline__ void for_each_group(const Real* values, int taps, const Body& body) const {
    const Real* row = values + blockIdx.y * length;
    const auto take = [&]<int group>(int tap) {
      constexpr int count = own_places + group - 1;
      Real inputs[count];
      const Index lowest = own_place() + (direction > 0 ? tap : -(tap + group - 1)) * stride();
      if (lowest >= 0 && lowest + count * stride() <= length) {
#pragma unroll
        for (int i = 0; i < count; ++i) inputs[i] = row[lowest + i * stride()];
      } else {
        Index place = wrapped(lowest, length);
        const Index step = stride() % length;
#pragma unroll
        for (int i = 0; i < count; ++i, place += step - (place + step >= length ? length : 0)) inputs[i] = row[place];
      }
      body(tap, inputs);
    };
    int tap = 0;
#pragma unroll 1
    for (; tap + group_taps <= taps; tap += group_taps) take.template operator()<group_taps>(tap);
#pragma unroll 1
    for (; tap < taps; tap += 2) take.template operator()<2>(tap);
  }

  __device__ __forceinline__ void store(Real* into, const Real (&values)[own_places]) const {
    const Index first = own_place();
#pragma unroll
    for (int i = 0; i < own_places; ++i) {
      if (first + i * stride() < length) into[blockIdx.y * length + first + i * stride()] = values[i];
    }
  }
};

template <class Real>
__global__ void __launch_bounds__(block_threads)
    analyse_rings(const __grid_constant__ Stationary<Real> plan, Findings findings, Level<Real> level) {
  if (level.own_place() >= level.length) return;
  Real smooth[own_places] = {}, sharp[own_places] = {};
  level.template for_each_group<1>(level.finer, plan.taps, [&](int tap, const auto& inputs) {
    add_taps<1>(smooth, plan.filters.analysis.low + tap, inputs);
    add_taps<1>(sharp, plan.filters.analysis.high + tap, inputs);
  });
  if (level.coarser) level.store(level.coarser, smooth);
  if (!level.detail) return;
  const Real cutoff = plan.cutoff(findings, blockIdx.y, level.number);
  for (Real& value : sharp) value = shrunk(value, cutoff, plan.shrink);
  level.store(level.detail, sharp);
}

template <class Real>
__global__ void __launch_bounds__(block_threads)
    synthesise_rings(const __grid_constant__ Stationary<Real> plan, Level<Real> level) {
  if (level.own_place() >= level.length) return;
  Real sums[own_places] = {};
  const auto add_band = [&](const Real* values, const Real* taps) {
    level.template for_each_group<-1>(values, plan.taps,
                                      [&](int tap, const auto& inputs) { add_taps<-1>(sums, taps + tap, inputs); });
  };
  if (level.coarser) add_band(level.coarser, plan.filters.synthesis.low);
  if (level.detail) add_band(level.detail, plan.filters.synthesis.high);
  level.store(level.finer, sums);
}

}  // namespace

template <class Real>
void sweep_levels(const Gpu& gpu, const Recipe& recipe, int finer_levels, const Signals& signals, Rings<Real> rings) {
  constexpr const char* doing = "the stationary transform";
  const Stationary<Real> plan(recipe);
  // Arrays 0 and 1 have the approximations in turn, and the rest the details.
  const auto level_of = [&](int j) {
    const auto array = [&](int which) { return rings.of(which * signals.rows); };
    const int depth = j - finer_levels;
    return Level<Real>{j, array((depth - 1) % 2),
                       j < plan.levels || plan.keeps_approximation ? array(depth % 2) : nullptr,
                       plan.kept.has(j) ? array(depth + 1) : nullptr, rings.ring.length};
  };
  const auto grid_of = [&](int j) {
    return Grid{.blocks = ceil_div(level_of(j).tasks(), block_threads),
                .block_threads = block_threads,
                .block_rows = signals.rows};
  };
  for (int j = finer_levels + 1; j <= plan.levels; ++j)
    launch(gpu, doing, analyse_rings<Real>, grid_of(j), plan, signals.findings, level_of(j));
  for (int j = plan.levels; j > finer_levels; --j)
    launch(gpu, doing, synthesise_rings<Real>, grid_of(j), plan, level_of(j));
}

template void sweep_levels(const Gpu&, const Recipe&, int, const Signals&, Rings<float>);
template void sweep_levels(const Gpu&, const Recipe&, int, const Signals&, Rings<double>);

}  // namespace rankfold::denoise
