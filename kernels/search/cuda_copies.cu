#include "core/gpu/cuda_for_each.cuh"
#include "kernels/search/copies.hpp"

namespace rankfold {

template void for_each(const Gpu&, Index, const search::MatchPatterns&);
template void for_each(const Gpu&, Index, const search::PackListedRows&);

}  // namespace rankfold
