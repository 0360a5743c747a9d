#pragma once

#include <cmath>

#include "core/device.hpp"
#include "core/dtype.hpp"
#include "core/error.hpp"
#include "io/source.hpp"

namespace rankfold::algorithms {

/// Of some values of `source` that are on the device. Whole floats count, as numpy.savetxt and pandas may write them.
/// Those of uint64 keep their bits.
inline std::vector<Index> fetch_labels(const Device& device, const std::byte* values, Index count,
                                       const io::Source& source) {
  std::vector<Index> labels;
  labels.reserve(count);
  visit(source.dtype(), [&]<class T>(T) {
    for (const T label : device.fetch(reinterpret_cast<const T*>(values), count)) {
      if constexpr (std::is_integral_v<T>) {
        labels.push_back(static_cast<Index>(label));
      } else if (const auto value = static_cast<double>(label);
                 std::abs(value) < 0x1p53 && value == std::trunc(value)) {
        labels.push_back(static_cast<Index>(value));
      } else {
        throw InputError("{}: holds {}, where there must be whole numbers", source.name(), value);
      }
    }
  });
  return labels;
}

}  // namespace rankfold::algorithms
