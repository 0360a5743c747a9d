#pragma once

#include "kernels/exact/operand.hpp"
#include "kernels/search/cpu/steps.hpp"

namespace rankfold::search {

/// Moves rows into a frame in float64, and rounds them to float32.
class RowFramer {
 public:
  RowFramer(const Frame& frame, Side side, const Vectors& vectors)
      : frame_(frame), side_(side), vectors_(vectors), room_(frame.dims) {}

  /// The sums are taken before the rounding. `along` is 0 where the frame has no use for it.
  RowSums move(Index row, float* into) {
    const Range elements{row * frame_.dims, (row + 1) * frame_.dims};
    if (vectors_.dtype == DType::float32)
      return move(static_cast<const float*>(vectors_.values) + elements.begin, 1, into);
    return move(exact::elements_as({vectors_.values, vectors_.dtype}, elements, room_.data()),
                unit_of(frame_.measure, frame_.dims, vectors_, row), into);
  }

  /// For a row that cannot be bounded, which may be because it is not finite.
  void check(Index row) const { WideRow().load(frame_.measure, frame_.dims, vectors_, row); }

 private:
  template <class T>
  RowSums move(const T* stored, double unit, float* into) const {
    const Index dims = frame_.dims;
    const double* centre = frame_.centre;
    const bool cosine = is_cosine(frame_.measure), wants_along = cosine || !frame_.centres(side_);
    const auto square = [=](Index dim) { return (stored[dim] * unit) * (stored[dim] * unit); };
    const double factor = frame_.factor(cosine ? sum_of<double>(dims, square) : 0),
                 pull = frame_.centres(side_) ? -1 : 0;
    const auto moved = [=](Index dim) { return std::fma(stored[dim] * unit, factor, pull * centre[dim]); };
    const auto keep = [=](Index dim) {
      const double value = moved(dim);
      into[dim] = static_cast<float>(value);
      return value * value;
    };
    return {sum_of<double>(dims, keep),
            wants_along ? sum_of<double>(dims, [=](Index dim) { return moved(dim) * centre[dim]; }) : 0};
  }

  const Frame& frame_;
  Side side_;
  const Vectors& vectors_;
  std::vector<double> room_;
};

}  // namespace rankfold::search
