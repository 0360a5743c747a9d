#include <cstring>

#include "core/cpu/parallel.hpp"
#include "core/cpu/registers.hpp"
#include "kernels/search/common.hpp"
#include "kernels/search/cpu/framing.hpp"
#include "kernels/search/cpu/steps.hpp"

namespace rankfold::search {
namespace {

constexpr topk::Precision precision = topk::Precision::int16;

constexpr Index panel_rows = topk::prefilter_panel_rows;

/// Takes a few rows at a time, step by step, so that one short row's roots and divisions do not hold up the next.
class RowQuantiser {
 public:
  RowQuantiser(const Frame& frame, Side side, const Vectors& vectors)
      : frame_(frame),
        side_(side),
        vectors_(vectors),
        framer_(frame, side, vectors),
        at_once_(std::clamp<Index>(cached_values / frame.dims, 1, panel_rows)),
        framed_(at_once_, frame.dims) {}

  /// The codes lie row by row. There may be no `terms`.
  void quantise(Range rows, std::byte* codes, Index row_bytes, topk::RowBounds bounds, double* terms) {
    vectorised([&]<Isa isa>(IsaTag<isa>) {
      const Frame frame = frame_;
      RowSums sums[panel_rows];
      float scales[panel_rows], losses[panel_rows];
      for (Index first = 0; first < rows.size(); first += at_once_) {
        const Index count = std::min(at_once_, rows.size() - first), row = rows.begin + first;
        framer_.move({row, row + count}, framed_[0], framed_.pitch(), sums);
        for (Index i = 0; i < count; ++i) {
          scales[i] = Frame::scale_for(precision, sums[i]);
          if (frame.can_bound(side_, sums[i])) continue;
          framer_.check(row + i);
          std::fill_n(framed_[i], frame.dims, 0);
          scales[i] = INFINITY;
        }
        for (Index i = 0; i < count; ++i)
          losses[i] = round<isa>(framed_[i], scales[i], codes + (first + i) * row_bytes, row + count + i);
        for (Index i = 0; i < count; ++i) {
          const bool is_bounded = scales[i] < INFINITY;
          bounds.set(first + i,
                     is_bounded ? frame.bound(side_, precision, sums[i], scales[i], losses[i]) : topk::unbounded_row());
          if (terms) terms[first + i] = is_bounded ? frame.probe_term(sums[i]) : 0;
        }
      }
    });
  }

 private:
  static constexpr Index cached_values = 2048;

  /// Returns the sum of the squares of what the values lost. Meanwhile it fetches a later row.
  template <Isa isa>
  float round(const float* framed, float scale, std::byte* codes, Index later_row) const {
    constexpr int width = width_of<float, isa>;
    // The last bits of a sum with this are the nearest integer.
    constexpr float rounder = 0x1.8p23F;
    const float inverse = 1 / scale;
    const Index pitch = framed_.pitch(), bytes = size_of(vectors_.dtype);
    const auto* later = static_cast<const std::byte*>(vectors_.values) + later_row * frame_.dims * bytes;
    Register<float, width> values, losses{};
    for (Index dim = 0; dim < pitch; dim += width) {
      __builtin_prefetch(later + dim * bytes, 0, 2);
      __builtin_prefetch(later + (dim + width / 2) * bytes, 0, 2);
      std::memcpy(&values, framed + dim, sizeof values);
      values *= inverse;
      const auto shifted = values + rounder, lost = values - (shifted - rounder);
      const auto narrow =
          __builtin_convertvector(bits_as<Register<std::int32_t, width>>(shifted), Register<std::int16_t, width>);
      std::memcpy(codes + dim * sizeof(std::int16_t), &narrow, sizeof narrow);
      losses += lost * lost;
    }
    return sum_of_lanes<float, width>(losses);
  }

  const Frame& frame_;
  Side side_;
  const Vectors& vectors_;
  RowFramer framer_;
  Index at_once_;
  PaddedRows<float> framed_;
};

}  // namespace

void quantise(const Cpu& cpu, const Frame& frame, Side side, const Vectors& vectors, Range rows,
              const topk::QuantisedCodes& into, double* terms) {
  constexpr Index turn_values = Index{1} << 17;
  parallel_for(cpu.threads(), rows.size(), round_up(ceil_div(turn_values, frame.dims), panel_rows),
               [&](Range part, int) {
                 RowQuantiser quantiser(frame, side, vectors);
                 const auto write = [&](Range places, std::byte* codes) {
                   quantiser.quantise({rows.begin + places.begin, rows.begin + places.end}, codes, into.row_bytes,
                                      into.bounds.from(places.begin), terms ? terms + places.begin : nullptr);
                 };
                 if (side == Side::probes) return write(part, into.values + part.begin * into.row_bytes);
                 std::vector<std::byte> panel(panel_rows * into.row_bytes);
                 for (Index first = part.begin; first < part.end; first += panel_rows) {
                   write({first, std::min(first + panel_rows, part.end)}, panel.data());
                   topk::write_panel(into, first, panel.data());
                 }
                 for (Index place = part.end; place % panel_rows != 0; ++place)
                   into.bounds.set(place, topk::absent_row());
               });
}

KeptCodes keep_codes(const Cpu& cpu, Measure measure, Index dims, const Vectors& gallery) {
  KeptCodes kept = begin_kept_codes(cpu, precision, measure, dims, gallery);
  quantise(cpu, kept.frame, Side::gallery, gallery, {0, kept.rows}, kept.codes, nullptr);
  return kept;
}

}  // namespace rankfold::search
