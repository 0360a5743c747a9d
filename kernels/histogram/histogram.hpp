#pragma once

// Both back ends give the same results. `values` is aligned to device_alignment.

#include <optional>
#include <utility>
#include <vector>

#include "core/device.hpp"
#include "core/dtype.hpp"
#include "kernels/histogram/binning.hpp"

namespace rankfold::histogram {

/// Adds one to `counts[binning.slot(value)]` for each value, taken as float64. The binning must be usable.
void count(const Cpu& cpu, const void* values, DType dtype, Index size, const Binning& binning, std::int64_t* counts);
void count(const Gpu& gpu, const void* values, DType dtype, Index size, const Binning& binning, std::int64_t* counts);

/// The two keys of an extent with no values. Keys merge by their minimum.
std::vector<std::int64_t> empty_extent();

/// Widens the extent in `keys` to take in the finite values.
void widen(const Cpu& cpu, const void* values, DType dtype, Index size, std::int64_t* keys);
void widen(const Gpu& gpu, const void* values, DType dtype, Index size, std::int64_t* keys);

/// The least and the greatest value, unless there was none.
std::optional<std::pair<double, double>> limits_of(const std::vector<std::int64_t>& keys);

}  // namespace rankfold::histogram
