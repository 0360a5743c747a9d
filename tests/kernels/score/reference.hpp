#pragma once

// The score as the manual defines it, one pair at a time. It shares no code with the kernels.

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace rankfold::score::reference {

struct Geometry {
  std::int64_t members;
  std::int64_t dims;
  std::int64_t step;
  std::int64_t prefix;

  std::int64_t segments() const { return (dims + step - 1) / step; }
};

/// One item: (members, dims) values, and (members, segments) weights or null.
struct Item {
  const std::int8_t* values;
  const double* weights = nullptr;
};

inline double score(const Geometry& geometry, Item gallery, Item probe) {
  const std::int64_t used = std::min(geometry.dims, geometry.prefix);
  double sum = 0;
  for (std::int64_t member = 0; member < geometry.members; ++member) {
    double dot = 0;
    double gallery_squares = 0;
    double probe_squares = 0;
    for (std::int64_t dim = 0; dim < used; ++dim) {
      const double g = gallery.values[member * geometry.dims + dim];
      const double p = probe.values[member * geometry.dims + dim];
      dot += g * p;
      gallery_squares += g * g;
      probe_squares += p * p;
      if ((dim + 1) % geometry.step != 0 && dim + 1 != used) continue;
      const auto weight = [&](Item item, double squares) {
        if (item.weights) return item.weights[member * geometry.segments() + dim / geometry.step];
        return squares > 0 ? 1 / std::sqrt(squares) : 0;
      };
      sum = std::fma(dot * weight(gallery, gallery_squares), weight(probe, probe_squares), sum);
    }
  }
  return sum;
}

}  // namespace rankfold::score::reference
