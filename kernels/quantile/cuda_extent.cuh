#pragma once

#include "core/gpu/cuda_warp.cuh"
#include "kernels/quantile/extent.hpp"

namespace rankfold::quantile {

/// By a warp: widens the extent in `keys` by those of its lanes.
template <class T>
__device__ void publish(const Extent<T>& extent, std::int64_t* keys) {
  const std::int64_t own[] = {extent.least_key(), extent.greatest_key()};
  for (int which = 0; which < 2; ++which) {
    auto* known = reinterpret_cast<long long*>(keys + which);
    const long long key = warp_min<long long>(extent.empty() ? no_key : own[which]);
    if (lane_number() == 0 && key < __ldcg(known)) atomicMin(known, key);
  }
}

}  // namespace rankfold::quantile
