#pragma once

// The axes of an input, and inputs that meet element by element.

#include "pipeline/job.hpp"

namespace rankfold::algorithms {

using SourcePointer = std::shared_ptr<const io::Source>;

/// It is an InputError if the array `name` has no such axis.
std::size_t find_axis(const AxisKey& key, const Shape& shape, const io::Meaning& meaning, const std::string& name);

/// Collective. Opens the second, if there is one, with its named axes and columns in the first's order. It is an
/// InputError if its coordinates are not those of the first, which must have been opened with them.
SourcePointer open_paired(Job& job, const Input& input, const std::string& role, const io::Source& first);

/// Collective. All of a small input, on the host.
std::vector<double> gather_as_float64(Job& job, const io::Source& source);

/// An input that stands for one of the data's shape.
struct Broadcast {
  /// Null if there is none. If it is distributed, it has the data's shape and shares.
  SourcePointer source;
  /// For each axis of the data: its own, or -1 if it repeats along that.
  std::vector<Index> order;

  /// Collective. Its axes go by their names, or else by NumPy's rule.
  static Broadcast open(Job& job, const Input& input, const std::string& role, const io::Source& data);
  /// With the data's shape.
  SourcePointer spread_over(const io::Source& data) const;
};

}  // namespace rankfold::algorithms
