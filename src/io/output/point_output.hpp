#pragma once

// Files of points with their results. The array is a table of floats whose named columns are x, y, z and the results.

#include <cmath>

#include "io/output/output_format.hpp"

namespace rankfold::io {

/// A vertex for each row whose coordinates are finite. The results become scalar fields, and the first the quality too.
std::unique_ptr<OutputFormat> ply_output(OutputSpec spec);

/// LAS or LAZ, by the extension: the records of the input's files, with the results as extra bytes.
std::unique_ptr<OutputFormat> las_output(OutputSpec spec);

/// What both share: a record of one size for each row.
class PointOutput : public OutputFormat {
 public:
  static constexpr Index first_result = 3;

  /// Any other array is an InputError.
  static void require_points(const OutputSpec& spec, std::string_view format);

  void write(Index start, Range elements, const std::byte* values, const Put& put) const final;

 protected:
  using OutputFormat::OutputFormat;
  Index result_count() const { return spec().column_count() - first_result; }

  /// Viewers take NaN for a missing value, and cannot scale their colours to an infinity.
  template <class T>
  static T viewable(T result) {
    return std::isfinite(result) ? result : quiet_nan<T>();
  }

  virtual void write_rows(Index start, Range rows, const std::byte* values, const Put& put) const = 0;
  /// For a row that is split between writes.
  virtual void write_value(Index start, Index row, Index column, const std::byte* value, const Put& put) const = 0;
};

}  // namespace rankfold::io
