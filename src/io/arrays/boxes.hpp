#pragma once

// Parts of an array in the terms of libraries that slice it axis by axis.

#include <functional>
#include <vector>

#include "core/shape.hpp"

namespace rankfold::io {

/// On each axis of an array, `extent` indices from `start`. With no axes it is the array's single value.
struct Box {
  Shape start;
  Shape extent;

  /// The number of elements.
  Index size() const;
};

/// Few boxes whose elements, each box packed in C order and one box after another, are the packed elements of `part`.
/// None if `part` is empty. It must lie within an array of `shape`.
std::vector<Box> boxes_of(const Shape& shape, const Rectangle& part);

/// The other way round: calls `take(rectangle, its first place in the packed box)` for a few that make up the box.
void for_each_rectangle(const Shape& shape, const Box& box, const std::function<void(const Rectangle&, Index)>& take);

/// How many elements lie between neighbours on each axis, in C order.
Shape strides_of(const Shape& shape);

/// An array cut into boxes of one extent, but for those at its far ends. They are counted in C order.
struct BoxGrid {
  Shape shape, extent;

  /// Its boxes are whole multiples of `unit`, grown from the last axis on to at most `most` elements, or else one unit.
  static BoxGrid of(const Shape& shape, Shape unit, Index most);

  Index count() const;
  Box operator[](Index number) const;
  /// The box that has this element, if all were packed one after another; and how many come before it.
  std::pair<Box, Index> locate(Index element) const;
};

}  // namespace rankfold::io
