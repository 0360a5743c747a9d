// At level j a thread takes places that are 2^(j - 1) apart, which share most of their inputs. Memory sets the pace, so
// on the way back a short filter makes its details again, where a long one has stored them.

#include "core/gpu/cuda_launch.cuh"
#include "kernels/denoise/swt/cuda_stationary_sweeps.cuh"

namespace rankfold::denoise {
namespace {

constexpr int block_threads = 256, own_places = 12, group_taps = 8, most_repeated_taps = 16;

template <class Real>
struct Level {
  int number;
  Real *finer, *coarser, *detail;
  Index length;
  /// On the way back, the approximations from which the detail and the coarser ones are made, if they are to be.
  const Real* analysed = nullptr;
  bool makes_detail = false, makes_coarser = false;

  __device__ Index stride() const { return Index{1} << (number - 1); }
  RANKFOLD_HD Index tasks() const { return ceil_div(length, Index{own_places} << (number - 1)) << (number - 1); }

  /// Of the thread's first output, in block row y.
  __device__ Index own_place() const {
    const Index task = Index{blockIdx.x} * block_threads + threadIdx.x;
    return task + (task & -stride()) * (own_places - 1);
  }

  /// Calls `body(first_tap, size)` for groups of taps, whose size is a constant.
  template <class Body>
  static __device__ __forceinline__ void for_each_group(int taps, const Body& body) {
    int tap = 0;
#pragma unroll 1
    for (; tap + group_taps <= taps; tap += group_taps) body(tap, std::integral_constant<int, group_taps>());
#pragma unroll 1
    for (; tap < taps; tap += 2) body(tap, std::integral_constant<int, 2>());
  }

  /// From so many strides after the thread's first output on.
  template <int count>
  __device__ __forceinline__ void load(const Real* values, int strides, Real (&inputs)[count]) const {
    const Real* row = values + blockIdx.y * length;
    const Index lowest = own_place() + strides * stride();
    if (lowest >= 0 && lowest + count * stride() <= length) {
#pragma unroll
      for (int i = 0; i < count; ++i) inputs[i] = row[lowest + i * stride()];
    } else {
      Index place = wrapped(lowest, length);
      const Index step = stride() % length;
#pragma unroll
      for (int i = 0; i < count; ++i, place += step - (place + step >= length ? length : 0)) inputs[i] = row[place];
    }
  }

  /// Adds a filter's outputs to the sums, which start likewise.
  template <int count>
  __device__ __forceinline__ void analyse(const Real* values, int strides, const Real* filter, int taps,
                                          Real (&sums)[count]) const {
    for_each_group(taps, [&](int tap, auto size) {
      Real inputs[count + size - 1];
      load(values, strides + tap, inputs);
      add_taps<1>(sums, filter + tap, inputs);
    });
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
  level.for_each_group(plan.taps, [&](int tap, auto size) {
    Real inputs[own_places + size - 1];
    level.load(level.finer, tap, inputs);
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
    synthesise_rings(const __grid_constant__ Stationary<Real> plan, Findings findings, Level<Real> level) {
  if (level.own_place() >= level.length) return;
  Real sums[own_places] = {};
  const auto add_band = [&](bool is_detail, const Real* stored, bool makes) {
    if (!stored && !makes) return;
    level.for_each_group(plan.taps, [&](int tap, auto size) {
      Real inputs[own_places + size - 1] = {};
      const auto &analysis = plan.filters.analysis, &synthesis = plan.filters.synthesis;
      if (!makes) level.load(stored, 1 - tap - size, inputs);
      if (makes)
        level.analyse(level.analysed, 1 - tap - size, is_detail ? analysis.high : analysis.low, plan.taps, inputs);
      if (makes && is_detail) {
        const Real cutoff = plan.cutoff(findings, blockIdx.y, level.number);
        for (Real& value : inputs) value = shrunk(value, cutoff, plan.shrink);
      }
      add_taps<-1>(sums, (is_detail ? synthesis.high : synthesis.low) + tap, inputs);
    });
  };
  add_band(false, level.coarser, level.makes_coarser);
  add_band(true, level.detail, level.makes_detail);
  level.store(level.finer, sums);
}

}  // namespace

template <class Real>
void sweep_levels(const Gpu& gpu, const Recipe& recipe, int finer_levels, const Signals& signals, Rings<Real> rings) {
  constexpr const char* doing = "the stationary transform";
  const Stationary<Real> plan(recipe);
  const auto array = [&](int which) { return rings.of(which * signals.rows); };
  // Arrays 0 and 1 have the approximations in turn. Each of the rest has a level's details, or else its input. The
  // first level's input is overwritten on the way back, so it is never taken again.
  const auto is_repeated = [&](int depth) { return depth > 1 && plan.taps <= most_repeated_taps; };
  const auto input_of = [&](int depth) { return array(is_repeated(depth) ? depth + 1 : (depth - 1) % 2); };
  const auto run = [&](auto kernel, const Level<Real>& level) {
    launch(
        gpu, doing, kernel,
        {.blocks = ceil_div(level.tasks(), block_threads), .block_threads = block_threads, .block_rows = signals.rows},
        plan, signals.findings, level);
  };
  const auto detail_of = [&](int depth) {
    return plan.kept.has(finer_levels + depth) && !is_repeated(depth) ? array(depth + 1) : nullptr;
  };
  const int deepest = plan.levels - finer_levels;
  Real* last = plan.keeps_approximation && !is_repeated(deepest) ? array(deepest % 2) : nullptr;
  for (int depth = 1; depth <= deepest - is_repeated(deepest); ++depth) {
    run(analyse_rings<Real>, {finer_levels + depth, input_of(depth), depth < deepest ? input_of(depth + 1) : last,
                              detail_of(depth), rings.ring.length});
  }
  for (int depth = deepest; depth > 0; --depth) {
    run(synthesise_rings<Real>,
        {finer_levels + depth, array((depth - 1) % 2), depth < deepest ? array(depth % 2) : last, detail_of(depth),
         rings.ring.length, input_of(depth), is_repeated(depth) && plan.kept.has(finer_levels + depth),
         is_repeated(depth) && depth == deepest && plan.keeps_approximation});
  }
}

template void sweep_levels(const Gpu&, const Recipe&, int, const Signals&, Rings<float>);
template void sweep_levels(const Gpu&, const Recipe&, int, const Signals&, Rings<double>);

}  // namespace rankfold::denoise
