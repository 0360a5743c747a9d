#pragma once

// Both back ends give the same results. `values` is aligned to device_alignment.
//
// Method: privatised bins, merged by integer sums. Ours: a value is compared with NumPy's own edges, and weights sum
// exactly.

#include "core/device.hpp"
#include "core/dtype.hpp"
#include "kernels/histogram/binning.hpp"

namespace rankfold::histogram {

/// Adds one to `counts[binning.slot(value)]` for each value, taken as float64. The binning must be usable.
void count(const Cpu& cpu, const void* values, DType dtype, Index size, const Binning& binning, std::int64_t* counts);
void count(const Gpu& gpu, const void* values, DType dtype, Index size, const Binning& binning, std::int64_t* counts);

}  // namespace rankfold::histogram
