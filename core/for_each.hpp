#pragma once

// For steps that are simple enough to be written once, for host and device. None may depend on another.

#include <algorithm>

#include "core/cpu/parallel.hpp"
#include "core/cpu/simd.hpp"
#include "core/device.hpp"

namespace rankfold {

/// Calls `step(row, place)` for each. A step costs about as much as `weight` elements of a copy.
template <class Step>
void for_each(const Cpu& cpu, Index rows, Index length, const Step& step, Index weight = 1) {
  constexpr Index weight_per_task = 1 << 16;
  parallel_for(cpu.threads(), rows * length, ceil_div(weight_per_task, weight), [&](Range task, int) {
    vectorised([&](auto) {
      const Step own = step;  // a copy that the stores cannot alias
      for (Index row = task.begin / length; row * length < task.end; ++row) {
        const Index end = std::min(task.end - row * length, length);
        for (Index place = std::max<Index>(task.begin - row * length, 0); place < end; ++place) own(row, place);
      }
    });
  });
}

/// Calls `step(i)` for each, where that is as much work as a loop or a walk through a tree.
template <class Step>
void for_each(const Cpu& cpu, Index count, const Step& step) {
  constexpr Index weight = 256;
  for_each(
      cpu, 1, count, [&](Index, Index i) { step(i); }, weight);
}

/// A .cu file that includes gpu/cuda_for_each.cuh must instantiate it for the step.
template <class Step>
void for_each(const Gpu& gpu, Index count, const Step& step);

}  // namespace rankfold
