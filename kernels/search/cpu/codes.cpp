#include "core/cpu/parallel.hpp"
#include "core/cpu/simd.hpp"
#include "core/math/magnitude.hpp"
#include "kernels/exact/operand.hpp"
#include "kernels/search/common.hpp"
#include "kernels/search/cpu/steps.hpp"

namespace rankfold::search {
namespace {

constexpr topk::Precision precision = topk::Precision::int16;

class RowQuantiser {
 public:
  RowQuantiser(const Frame& frame, Side side, const Vectors& vectors)
      : frame_(frame), side_(side), vectors_(vectors), wide_(frame.dims), narrow_(round_up(frame.dims, 2)) {}

  struct Quantised {
    topk::RowBound bound;
    double term;
  };

  Quantised quantise(Index row) {
    const Index dims = frame_.dims;
    const double* stored =
        exact::elements_as({vectors_.values, vectors_.dtype}, {row * dims, (row + 1) * dims}, wide_.data());
    Quantised result{topk::unbounded_row(), 0};
    vectorised([&](auto) {
      const double unit = is_scaled(frame_.measure, vectors_.dtype) ? unit_for(checked_peak(stored, row)) : 1;
      const RowSums sums = move_into_frame(stored, unit);
      if (!frame_.can_bound(side_, sums)) return;
      const float scale = Frame::scale_for(precision, sums);
      result.bound = frame_.bound(side_, precision, sums, scale, round(scale));
      result.term = frame_.probe_term(sums);
    });
    if (std::isinf(result.bound.slack)) {
      checked_peak(exact::elements_as({vectors_.values, vectors_.dtype}, {row * dims, (row + 1) * dims}, wide_.data()),
                   row);
      std::ranges::fill(narrow_, 0);
    }
    return result;
  }

  std::span<const std::int16_t> values() const { return narrow_; }

 private:
  double checked_peak(const double* values, Index row) const {
    const double peak = greatest_magnitude(values, frame_.dims);
    if (!std::isfinite(peak)) reject_values(vectors_, row);
    return peak;
  }

  RowSums move_into_frame(const double* stored, double unit) {
    const Index dims = frame_.dims;
    const double* centre = frame_.centre;
    double* wide = wide_.data();
    const auto square = [=](Index dim) { return (stored[dim] * unit) * (stored[dim] * unit); };
    const double factor = frame_.factor(is_cosine(frame_.measure) ? sum_of<double>(dims, square) : 0);
    const double pull = frame_.centres(side_) ? -1 : 0;
#pragma omp simd
    for (Index dim = 0; dim < dims; ++dim) wide[dim] = std::fma(stored[dim] * unit, factor, pull * centre[dim]);
    return {sum_of<double>(dims, [=](Index dim) { return wide[dim] * wide[dim]; }),
            sum_of<double>(dims, [=](Index dim) { return wide[dim] * centre[dim]; })};
  }

  /// Returns the sum of the squares of what the values lost.
  float round(float scale) {
    const float inverse = 1 / scale;
    return sum_of<float>(frame_.dims, [inverse, wide = wide_.data(), narrow = narrow_.data()](Index dim) {
      constexpr float rounder = 0x1.8p23F;
      const float value = static_cast<float>(wide[dim]) * inverse;
      const float nearest = (value + rounder) - rounder;
      narrow[dim] = static_cast<std::int16_t>(nearest);
      return (value - nearest) * (value - nearest);
    });
  }

  const Frame& frame_;
  Side side_;
  const Vectors& vectors_;
  std::vector<double> wide_;
  std::vector<std::int16_t> narrow_;
};

}  // namespace

void quantise(const Cpu& cpu, const Frame& frame, Side side, const Vectors& vectors, Range rows,
              const topk::QuantisedCodes& into, double* terms) {
  constexpr Index turn_values = Index{1} << 16;
  const Index turn = round_up(ceil_div(turn_values, frame.dims), topk::prefilter_panel_rows);
  parallel_for(cpu.threads(), round_up(rows.size(), topk::prefilter_panel_rows), turn, [&](Range part, int) {
    RowQuantiser quantiser(frame, side, vectors);
    for (Index place = part.begin; place < part.end; ++place) {
      // Padding repeats the last values, which no bound then lets through.
      const bool real = place < rows.size();
      const auto [bound, term] =
          real ? quantiser.quantise(rows.begin + place) : RowQuantiser::Quantised{topk::absent_row()};
      (side == Side::probes ? topk::write_probe : topk::write_row)(into, place, quantiser.values());
      into.bounds.set(place, bound);
      if (real && terms) terms[place] = term;
    }
  });
}

KeptCodes keep_codes(const Cpu& cpu, Measure measure, Index dims, const Vectors& gallery) {
  KeptCodes kept = begin_kept_codes(cpu, precision, measure, dims, gallery);
  quantise(cpu, kept.frame, Side::gallery, gallery, {0, kept.rows}, kept.codes, nullptr);
  return kept;
}

}  // namespace rankfold::search
