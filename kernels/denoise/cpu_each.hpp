#pragma once

// For steps that are simple enough to be written once, as a function of a row and a place in it.

#include <algorithm>

#include "core/device.hpp"
#include "core/parallel.hpp"
#include "core/simd.hpp"

namespace rankfold::denoise {

/// Calls `step(row, place)` for each. A step handles about `weight` samples, and depends on no other.
template <class Step>
void for_each(const Cpu& cpu, Index rows, Index length, const Step& step, Index weight = 1) {
  constexpr Index samples_per_task = 1 << 16;
  parallel_for(cpu.threads(), rows * length, ceil_div(samples_per_task, weight), [&](Range task, int) {
    vectorised([&](auto) {
      const Step own = step;  // a copy that the stores cannot alias
      for (Index row = task.begin / length; row * length < task.end; ++row) {
        const Index end = std::min(task.end - row * length, length);
        for (Index place = std::max<Index>(task.begin - row * length, 0); place < end; ++place) own(row, place);
      }
    });
  });
}

}  // namespace rankfold::denoise
