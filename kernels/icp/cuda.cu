#include "core/gpu/cuda_for_each.cuh"
#include "kernels/icp/steps.hpp"

namespace rankfold {

template void for_each(const Gpu&, Index, const icp::FindMatches&);
template void for_each(const Gpu&, Index, const icp::SumTerms&);
template void for_each(const Gpu&, Index, const icp::FitNormals&);
template void for_each(const Gpu&, Index, const icp::Move&);
template void for_each(const Gpu&, Index, const icp::SizeResiduals&);

}  // namespace rankfold
