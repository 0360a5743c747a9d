#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/index.hpp"

namespace rankfold {

/// Extents in C order. No extents is a single value.
using Shape = std::vector<Index>;

/// More elements than any array may have. It leaves room to count their bytes in an Index.
inline constexpr Index element_limit = Index{1} << 59;

/// The product of the extents. One that is negative, or reaches element_limit, is an InputError that names `owner`.
Index element_count(const Shape& shape, std::string_view owner);

/// As NumPy prints it: "(3, 4)", "(3,)" or "()".
std::string to_string(const Shape& shape);

/// Such as "1.5 GiB".
std::string format_bytes(Index bytes);

/// Part of an array in C order, counted in elements: `rows` runs of `columns`, each starting `pitch` after the last.
/// In memory the runs lie packed, one after another.
struct Rectangle {
  Index first = 0;
  Index rows = 0;
  Index columns = 0;
  Index pitch = 0;

  static constexpr Rectangle of(Range elements) { return {elements.begin, 1, elements.size(), elements.size()}; }
  constexpr Index size() const { return rows * columns; }
  constexpr bool contiguous() const { return rows <= 1 || pitch == columns; }
  constexpr Range run(Index row) const { return {first + row * pitch, first + row * pitch + columns}; }
};

}  // namespace rankfold
