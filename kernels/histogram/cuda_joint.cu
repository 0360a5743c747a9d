#include "core/gpu/cuda_for_each.cuh"
#include "kernels/histogram/joint.hpp"

namespace rankfold {

template void for_each(const Gpu&, Index, const histogram::KeepFinitePairs&);
template void for_each(const Gpu&, Index, const histogram::NumberPairs&);

}  // namespace rankfold
