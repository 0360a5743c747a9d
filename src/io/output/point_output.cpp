#include "io/output/point_output.hpp"

#include "core/error.hpp"

namespace rankfold::io {

void PointOutput::require_points(const OutputSpec& spec, std::string_view format) {
  if (spec.shape.size() == 2 && spec.shape[1] == std::ssize(spec.column_names) &&
      (spec.shape[1] > first_result || spec.motion) && spec.column_names[0] == "x" &&
      (spec.dtype == DType::float32 || spec.dtype == DType::float64)) {
    return;
  }
  throw InputError("{}: {} is for points with their distances, which this output is not; use .npy or .csv", spec.path,
                   format);
}

void PointOutput::write(Index start, Range elements, const std::byte* values, const Put& put) const {
  const Index columns = spec().column_count();
  for (Index next = elements.begin, count = 0; next < elements.end; next += count) {
    const std::byte* first = values + (next - elements.begin) * size_of(spec().dtype);
    const Index row = next / columns, whole_rows = next % columns == 0 ? (elements.end - next) / columns : 0;
    count = std::max<Index>(whole_rows * columns, 1);
    if (whole_rows > 0) {
      write_rows(start, {row, row + whole_rows}, first, put);
    } else {
      write_value(start, row, next % columns, first, put);
    }
  }
}

}  // namespace rankfold::io
