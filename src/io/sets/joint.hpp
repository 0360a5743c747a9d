#pragma once

#include <functional>
#include <vector>

#include "core/shape.hpp"

namespace rankfold::io {

/// Where the elements of an array lie, if it is several arrays joined along one axis. A *line* is the elements of one
/// place on the earlier axes, and crosses them all; along the first axis there is only one.
class Joint {
 public:
  Joint(const Shape& whole, std::size_t axis);

  /// The next array has this extent along the axis.
  void add(Index extent) { ends_.push_back((ends_.empty() ? 0 : ends_.back()) + extent * step_); }

  /// Call `move(array, its part, packed values)` until all of `part` of the whole, packed at `values`, has been moved.
  void read(const Rectangle& part, Index width, std::byte* values,
            const std::function<void(std::size_t, const Rectangle&, std::byte*)>& move) const;
  void write(const Rectangle& part, Index width, const std::byte* values,
             const std::function<void(std::size_t, const Rectangle&, const std::byte*)>& move) const;

 private:
  /// Part of one array, and where that lies among the packed values.
  struct Piece {
    std::size_t array;
    Rectangle part, packed;
  };
  using Visit = std::function<void(const Piece&)>;

  std::size_t array_at(Index place) const;
  void for_each_piece(const Rectangle& part, const Visit& visit) const;
  void visit_block(const Rectangle& block, Index packed_first, const Visit& visit) const;

  /// The elements from one place on the axis to the next.
  Index step_;
  /// The place in a line after each array's last.
  std::vector<Index> ends_;
};

}  // namespace rankfold::io
