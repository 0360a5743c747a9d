#include "core/cpu/parallel.hpp"
#include "core/cpu/simd.hpp"
#include "kernels/search/common.hpp"
#include "kernels/search/cpu/framing.hpp"

namespace rankfold::search {
namespace {

constexpr topk::Precision precision = topk::Precision::int16;

class RowQuantiser {
 public:
  RowQuantiser(const Frame& frame, Side side, const Vectors& vectors)
      : frame_(frame),
        side_(side),
        framer_(frame, side, vectors),
        framed_(frame.dims),
        narrow_(round_up(frame.dims, 2)) {}

  struct Quantised {
    topk::RowBound bound;
    double term;
  };

  Quantised quantise(Index row) {
    Quantised result{topk::unbounded_row(), 0};
    vectorised([&](auto) {
      const RowSums sums = framer_.move(row, framed_.data());
      if (!frame_.can_bound(side_, sums)) return;
      const float scale = Frame::scale_for(precision, sums);
      result.bound = frame_.bound(side_, precision, sums, scale, round(scale));
      result.term = frame_.probe_term(sums);
    });
    if (std::isinf(result.bound.slack)) {
      framer_.check(row);
      std::ranges::fill(narrow_, 0);
    }
    return result;
  }

  std::span<const std::int16_t> values() const { return narrow_; }

 private:
  /// Returns the sum of the squares of what the values lost.
  float round(float scale) {
    const float inverse = 1 / scale;
    return sum_of<float>(frame_.dims, [inverse, framed = framed_.data(), narrow = narrow_.data()](Index dim) {
      constexpr float rounder = 0x1.8p23F;
      const float value = framed[dim] * inverse;
      const float nearest = (value + rounder) - rounder;
      narrow[dim] = static_cast<std::int16_t>(nearest);
      return (value - nearest) * (value - nearest);
    });
  }

  const Frame& frame_;
  Side side_;
  RowFramer framer_;
  std::vector<float> framed_;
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
