#pragma once

// Takes a window through its levels and back. At level j a thread takes samples that are 2^(j - 1) apart, for which the
// spread filter is a dense one, and keeps their inputs in registers. Issuing instructions binds it, and a little over
// half of them are the multiply-adds.

#include "kernels/denoise/cuda_shared.cuh"
#include "kernels/denoise/swt/cuda_stationary_sweeps.cuh"
#include "kernels/denoise/swt/cuda_window.cuh"

namespace rankfold::denoise {

/// Levels up to this one have their own code for the defaults, in which every offset is a constant.
inline constexpr int unrolled_levels = 7;
inline constexpr int usual_taps = 8;
inline constexpr int any = 0;

/// One level of one window, which is `Level` unless that is `any`.
template <int Taps, int Level, class Real>
struct LevelWork {
  static constexpr int chunk = chunk_of<Real>;

  const Stationary<Real>& plan;
  const Window& window;
  Place<Real> memory;
  int any_level;

  __device__ __forceinline__ int level() const { return Level == any ? any_level : Level; }
  __device__ __forceinline__ int stride() const { return 1 << (level() - 1); }

  struct Chunks {
    Place<Real> finer;
    Place<Real> coarser;
    Place<Real> detail;
  };

  /// Waits for the block, and calls `body(task, chunks)` for each of this thread's tasks.
  template <class Body>
  __device__ __forceinline__ void for_each_task(const LevelTasks& tasks, Body body) const {
    __syncthreads();
#pragma unroll 1
    for (int task = threadIdx.x; task < tasks.count; task += blockDim.x) {
      const Place<Real> own = memory + (task + (task & -stride()) * (chunk - 1));
      body(task, Chunks{own + tasks.finer, own + tasks.coarser, own + tasks.detail});
    }
  }

  /// Calls `body(first_tap, inputs)` for groups of taps, with the values that they weigh.
  template <int direction, class Body>
  __device__ __forceinline__ void for_each_group(Place<Real> first, Body body) const {
    const auto take = [&]<int group>(int tap) {
      Real inputs[chunk + group - 1];
      const Place<Real> lowest = first + (direction > 0 ? tap : -(tap + group - 1)) * stride();
#pragma unroll
      for (int i = 0; i < chunk + group - 1; ++i) inputs[i] = (lowest + i * stride()).load();
      body(tap, inputs);
    };
    if constexpr (Taps != any) {
      take.template operator()<Taps>(0);
    } else {
      int tap = 0;
#pragma unroll 1
      for (; tap + usual_taps <= plan.taps; tap += usual_taps) take.template operator()<usual_taps>(tap);
#pragma unroll 1
      for (; tap < plan.taps; tap += 2) take.template operator()<2>(tap);
    }
  }

  __device__ __forceinline__ void store(Place<Real> first, const Real (&values)[chunk]) const {
#pragma unroll
    for (int i = 0; i < chunk; ++i) (first + i * stride()).store(values[i]);
  }

  template <Shrink how>
  __device__ __forceinline__ void analyse(Place<Real> cutoffs) const {
    const FilterPair<Real>& filters = plan.filters.analysis;
    for_each_task(window.analysis[level()], [&](int task, const Chunks& own) {
      Real smooth[chunk] = {};
      if (static_cast<unsigned>(task - window.first_detail[level()]) >= window.details[level()]) {
        for_each_group<1>(own.finer,
                          [&](int tap, const auto& inputs) { add_taps<1>(smooth, filters.low + tap, inputs); });
        return store(own.coarser, smooth);
      }
      Real sharp[chunk] = {};
      const Real cutoff = (cutoffs + (level() - 1)).load();
      for_each_group<1>(own.finer, [&](int tap, const auto& inputs) {
        add_taps<1>(sharp, filters.high + tap, inputs);
        add_taps<1>(smooth, filters.low + tap, inputs);
      });
#pragma unroll
      for (Real& value : sharp)
        value = how == Shrink::soft ? shrunk(value, cutoff, how) : fabs(value) >= cutoff ? value : 0;
      store(own.detail, sharp);
      store(own.coarser, smooth);
    });
  }

  __device__ __forceinline__ void smooth() const {
    for_each_task(window.analysis[level()], [&](int, const Chunks& own) {
      Real sums[chunk] = {};
      for_each_group<1>(
          own.finer, [&](int tap, const auto& inputs) { add_taps<1>(sums, plan.filters.analysis.low + tap, inputs); });
      store(own.coarser, sums);
    });
  }

  __device__ __forceinline__ void synthesise() const {
    const FilterPair<Real>& filters = plan.filters.synthesis;
    for_each_task(window.synthesis[level()], [&](int, const Chunks& own) {
      Real sums[chunk] = {};
      for_each_group<-1>(own.coarser,
                         [&](int tap, const auto& inputs) { add_taps<-1>(sums, filters.low + tap, inputs); });
      for_each_group<-1>(own.detail,
                         [&](int tap, const auto& inputs) { add_taps<-1>(sums, filters.high + tap, inputs); });
      store(own.finer, sums);
    });
  }
};

/// What the levels beyond a window's have made of its row, if there are any, and the sample at its first place.
template <class Real>
struct Coarser {
  const Rings<Real>& rings;
  Index row, origin;
};

/// Collective: drops the coarsest approximation, or replaces it, if that is wanted.
template <class Real>
__device__ __forceinline__ void turn_back(const Stationary<Real>& plan, const Window& window,
                                          const Coarser<Real>& coarser) {
  if (plan.keeps_approximation && !coarser.rings.values) return;
  // The last level needs its details from the first place on, so that is where its tasks start.
  Real* coarsest = shared_at<Real>(0) + window.analysis[plan.levels].coarser;
  const int count = window.reach + window.width;
  const Real* values = coarser.rings.of(coarser.row);
  const Index first = coarser.origin + coarser.rings.ring.halo, length = coarser.rings.ring.length;
  __syncthreads();
  if (coarser.rings.values && first >= 0 && first + count <= length) {
#pragma unroll 12
    for (int i = threadIdx.x; i < count; i += blockDim.x) coarsest[i] = __ldg(values + first + i);
    return;
  }
#pragma unroll 1
  for (int i = threadIdx.x; i < count; i += blockDim.x)
    coarsest[i] = coarser.rings.values ? values[wrapped(first + i, length)] : 0;
}

/// Collective: this level and the coarser ones, there and back.
template <int Taps, int Level, class Real>
__device__ __forceinline__ void descend(const Stationary<Real>& plan, const Window& window, Place<Real> memory,
                                        Place<Real> cutoffs, const Coarser<Real>& coarser) {
  using Work = LevelWork<Taps, Level, Real>;
  if constexpr (Level == any) {
#pragma unroll 1
    for (int j = 1; j <= plan.levels; ++j) {
      const Work work{plan, window, memory, j};
      plan.shrink == Shrink::hard ? work.template analyse<Shrink::hard>(cutoffs)
                                  : work.template analyse<Shrink::soft>(cutoffs);
    }
    turn_back(plan, window, coarser);
#pragma unroll 1
    for (int j = plan.levels; j >= 1; --j) Work{plan, window, memory, j}.synthesise();
  } else if constexpr (Level <= unrolled_levels) {
    const Work work{plan, window, memory};
    work.template analyse<Shrink::hard>(cutoffs);
    Level < plan.levels ? descend<Taps, Level + 1>(plan, window, memory, cutoffs, coarser)
                        : turn_back(plan, window, coarser);
    work.synthesise();
  }
}

}  // namespace rankfold::denoise
