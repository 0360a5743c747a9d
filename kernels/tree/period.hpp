#pragma once

// Space that is open, and space that repeats along some axes, for host and device.
//
// Method: the minimum image. Ours: an offset is the true one, rounded once, so the bounds need no margin.

#include "kernels/tree/geometry.hpp"

namespace rankfold::tree {

struct Open {
  static RANKFOLD_HD constexpr bool is_open() { return true; }
  template <class T>
  RANKFOLD_HD Vector<T> offset(const Vector<T>& to, const Vector<T>& from) const {
    return to - from;
  }
  template <class T>
  RANKFOLD_HD T least_squared(const Box<T>& box, const Vector<T>& query) const {
    return tree::least_squared(box, query);
  }
};

/// An axis whose side is 0 is open. Points must have been `reduced`.
template <class T>
struct Period {
  Vector<T> sides{};

  static RANKFOLD_HD constexpr bool is_open() { return false; }
  RANKFOLD_HD bool wraps() const { return sides.largest() > 0; }

  /// An exact image near the origin. What has only just left the box stays, so that a rank's domain stays compact.
  RANKFOLD_HD Vector<T> reduced(const Vector<T>& at) const {
    if (!wraps()) return at;
    return by_axis([&](int axis, T side) {
      return side > 0 && std::abs(at.along(axis)) > T{1.25} * side ? std::fmod(at.along(axis), side) : at.along(axis);
    });
  }

  bool leaves_alone(const Box<T>& box) const { return reduced(box.low) == box.low && reduced(box.high) == box.high; }

  RANKFOLD_HD Vector<T> offset(const Vector<T>& to, const Vector<T>& from) const {
    return by_axis([&](int axis, T side) { return wrapped(to.along(axis), from.along(axis), side); });
  }

  RANKFOLD_HD T least_squared(const Box<T>& box, const Vector<T>& query) const {
    return squared_length(by_axis([&](int axis, T side) {
      return least_gap(query.along(axis), box.low.along(axis), box.high.along(axis), side);
    }));
  }

  RANKFOLD_HD T least_squared(const Box<T>& box, const Box<T>& queries) const {
    return squared_length(by_axis([&](int axis, T side) {
      const T low = box.low.along(axis), high = box.high.along(axis);
      const T first = queries.low.along(axis), last = queries.high.along(axis);
      if (side == 0) return greater_of(greater_of(T{0}, low - last), first - high);
      return least_gap(first, low - (last - first + margin * side), high, side);
    }));
  }

  /// Whether an image of the point is in the box.
  RANKFOLD_HD bool meets(const Box<T>& box, const Vector<T>& at) const {
    return wraps() ? least_squared(box, at) == 0 : box.surrounds(at);
  }

  /// A box that has all the images of a point that `outer` has.
  RANKFOLD_HD Box<T> images_in(const Box<T>& outer, const Vector<T>& at) const {
    const Vector<T> spread = by_axis([&](int axis, T side) {
      const T value = at.along(axis);
      const bool has_others = value + side <= outer.high.along(axis) || value - side >= outer.low.along(axis);
      return side > 0 && has_others ? infinity<T> : T{0};
    });
    return {at - spread, at + spread};
  }

  /// At any lesser squared distance, no offset is wrapped.
  RANKFOLD_HD T half_side_squared() const {
    const Vector<T> halves = by_axis([](int, T side) { return side > 0 ? side / 2 : infinity<T>; });
    const T least = lesser_of(lesser_of(halves.x, halves.y), halves.z);
    return least * least;
  }

  /// At any lesser squared distance from the query, the points within `extent` are where open space has them.
  RANKFOLD_HD T clearance(const Box<T>& extent, const Vector<T>& query) const {
    const Vector<T> each = by_axis([&](int axis, T side) {
      const T farthest =
          greater_of(query.along(axis) - extent.low.along(axis), extent.high.along(axis) - query.along(axis));
      return side == 0 || farthest <= side / 2 ? infinity<T> : greater_of(T{0}, side - farthest - margin * side);
    });
    const T least = lesser_of(lesser_of(each.x, each.y), each.z);
    return least * least;
  }

 private:
  static constexpr T margin = 16 * epsilon<T>;

  template <class Make>
  RANKFOLD_HD Vector<T> by_axis(const Make& make) const {
    return {make(0, sides.x), make(1, sides.y), make(2, sides.z)};
  }

  /// Taking whole sides off the rounded difference is exact, and what the rounding lost is then added back.
  static RANKFOLD_HD T wrapped(T to, T from, T side) {
    const T difference = to - from;
    if (side == 0 || std::abs(difference) <= side / 2) return difference;
    const T part = difference - to, lost = (to - (difference - part)) - (from + part);
    return std::fma(-std::rint(difference / side), side, difference) + lost;
  }

  /// No place in [low, high] has a smaller offset from `value`.
  static RANKFOLD_HD T least_gap(T value, T low, T high, T side) {
    if (side > 0 && !(high - low < side)) return 0;
    if (side == 0 || greater_of(value - low, high - value) <= side / 2) return gap(value, low, high);
    const T above = wrapped(value, high, side), below = wrapped(low, value, side);
    // Up from `high` to the value, on to `low` and back to `high` is one turn, or two if the value is inside.
    const T way = (above < 0 ? above + side : above) + (below < 0 ? below + side : below) + (high - low);
    if (way > T{1.5} * side) return 0;
    // At half a side, rounding may choose either image.
    return lesser_of(lesser_of(std::abs(above), std::abs(below)), (T{0.5} - margin) * side);
  }
};

}  // namespace rankfold::tree
