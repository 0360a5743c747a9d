#include "core/gpu/cuda_for_each.cuh"
#include "kernels/nearest/batch.hpp"

namespace rankfold {

template void for_each(const Gpu&, Index, const nearest::JoinPairs&);
template void for_each(const Gpu&, Index, const nearest::MatchInClouds<double>&);
template void for_each(const Gpu&, Index, const nearest::MatchInClouds<float>&);
template void for_each(const Gpu&, Index, const nearest::SumClouds<double>&);
template void for_each(const Gpu&, Index, const nearest::SumClouds<float>&);

}  // namespace rankfold
