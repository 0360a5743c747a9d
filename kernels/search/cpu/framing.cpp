#include "kernels/search/cpu/framing.hpp"

#include "kernels/search/cpu/steps.hpp"

namespace rankfold::search {

RowFramer::RowFramer(const Frame& frame, Side side, const Vectors& vectors)
    : frame_(frame), side_(side), vectors_(vectors), reader_(vectors, frame.dims), centre_(1, frame.dims) {
  std::copy_n(frame.centre, frame.dims, centre_[0]);
}

template <Isa isa, class T>
RowFramer::Scaling RowFramer::scaling_of(Index row, const T* stored) const {
  if (!is_cosine(frame_.measure)) return {1, frame_.factor(0)};
  const double unit = std::is_same_v<T, double> ? unit_of(frame_.measure, frame_.dims, vectors_, row) : 1;
  LooseSum<isa> squares;
  each_vector_of<isa, double>(stored, frame_.dims,
                              [&](Index, const auto& values) { squares.add((values * unit) * (values * unit)); });
  return {unit, frame_.factor(squares.total())};
}

template <Isa isa, bool wants_along, class T>
RowSums RowFramer::move_one(const T* stored, Scaling scaling, float* into) const {
  using Vector = typename Square<isa>::Vector;
  const double unit = std::is_same_v<T, double> ? scaling.unit : 1, pull = frame_.centres(side_) ? -1 : 0;
  const double* centres = centre_[0];
  LooseSum<isa> squares, along;
  each_vector_of<isa, double>(stored, frame_.dims, [&](Index dim, const Vector& values) {
    Vector centre;
    Square<isa>::load(centres + dim, centre);
    Vector moved = pull * centre;
    Registers<isa>::add_fused(moved, values * unit, scaling.factor);
    const auto rounded = __builtin_convertvector(moved, typename Square<isa>::Floats);
    std::memcpy(into + dim, &rounded, sizeof rounded);
    squares.add(moved * moved);
    if (wants_along) along.add(moved * centre);
  });
  return {squares.total(), wants_along ? along.total() : 0};
}

void RowFramer::move(Range rows, float* into, Index pitch, RowSums* sums) {
  const Index dims = frame_.dims;
  const bool wants_along = is_cosine(frame_.measure) || !frame_.centres(side_);
  scalings_.resize(rows.size());
  reader_.read(rows, [&](const auto* stored) {
    vectorised([&]<Isa isa>(IsaTag<isa>) {
      // Step by step, so that one short row's roots and divisions do not hold up the next.
      for (Index i = 0; i < rows.size(); ++i) scalings_[i] = scaling_of<isa>(rows.begin + i, stored + i * dims);
      for (Index i = 0; i < rows.size(); ++i) {
        sums[i] = wants_along ? move_one<isa, true>(stored + i * dims, scalings_[i], into + i * pitch)
                              : move_one<isa, false>(stored + i * dims, scalings_[i], into + i * pitch);
      }
    });
  });
}

void RowFramer::check(Index row) const { WideRow().load(frame_.measure, frame_.dims, vectors_, row); }

}  // namespace rankfold::search
