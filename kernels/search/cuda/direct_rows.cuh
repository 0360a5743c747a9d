#pragma once

// The rows that a warp of the direct prefilter takes, and their bounds.

#include "core/gpu/cuda_launch.cuh"
#include "kernels/search/cuda/steps.hpp"
#include "kernels/search/cuda/stored.cuh"

namespace rankfold::search {

inline constexpr int warp_rows = 16, word_rows = 32;
/// Four lanes share two rows, 8 apart.
inline constexpr int row_lanes = 4;

/// The places that a warp is to take, which it deals to its lanes.
class MarkedPlaces {
 public:
  __device__ MarkedPlaces(const DirectTask& task, const DirectTurn& turn)
      : rows_(static_cast<int>(task.places.size())) {
    const Range words =
        balanced_part(ceil_div(rows_, word_rows), turn.shares * warp_count(), warp_number() * turn.shares + turn.share);
    word_ = static_cast<int>(words.begin) - warp_size;
    end_ = static_cast<int>(words.end);
    if (task.marked.marks)
      marks_ = reinterpret_cast<const unsigned*>(task.marked.marks) + turn.group * task.marked.capacity / word_rows;
  }

  /// Takes up to 16, and returns the one of this number, or -1.
  __device__ int next(int number) {
    int place = -1;
    for (int dealt = 0; dealt < warp_rows;) {
      if (taken_ == total_) {
        if (word_ + warp_size >= end_) break;
        read_words();
        continue;
      }
      const int count = min(warp_rows - dealt, total_ - taken_), found = place_of(taken_ + number - dealt);
      if (number >= dealt && number < dealt + count) place = found;
      dealt += count;
      taken_ += count;
    }
    return place;
  }

 private:
  __device__ void read_words() {
    word_ += warp_size;
    const int word = word_ + lane_number(), left = word < end_ ? rows_ - word * word_rows : 0;
    bits_ = left == 0 ? 0 : marks_ ? marks_[word] : left < word_rows ? (1U << left) - 1 : ~0U;
    taken_ = total_ = 0;
    if (__any_sync(whole_warp, bits_ != 0)) before_ = sum_before(__popc(bits_), total_);
  }

  /// Of the mark of this rank among the words in hand.
  __device__ int place_of(int rank) const {
    int lane = 0, bit = 0;
#pragma unroll
    for (int step = warp_size / 2; step > 0; step /= 2) lane += from_lane(before_, lane + step) <= rank ? step : 0;
    rank -= from_lane(before_, lane);
    const unsigned bits = from_lane(bits_, lane);
#pragma unroll
    for (int step = word_rows / 2; step > 0; step /= 2)
      bit += __popc(bits & ((1U << (bit + step)) - 1)) <= rank ? step : 0;
    return (word_ + lane) * word_rows + bit;
  }

  const unsigned* marks_ = nullptr;
  int rows_, word_, end_, taken_ = 0, total_ = 0, before_ = 0;
  unsigned bits_ = 0;
};

/// Of a row at its codes' scale, as float32 adds them up.
struct CodedSums {
  /// Its squares, those of what rounding lost, and its dot product with the centre.
  float squares, losses, along;
  bool is_zero;
};

struct Bounded {
  topk::RowBound bound;
  /// What a lower bound takes off for the offset, and what the offset grows by with a probe's `x . z`.
  float doubt, tilt;
};

/// A cosine about a local centre takes a row at about the right length, and corrects that afterwards.
struct OnSphere {
  /// `squares` and `along` are of the row as it was coded, but in the frame's units.
  __device__ OnSphere(double centre_squares, double squares, double along) {
    const double whole = centre_squares + 2 * along + squares;
    inverse_length = whole >= 0x1p-6 ? rsqrt(whole) : INFINITY;
    offset = (along + centre_squares) * inverse_length - (1 + centre_squares) / 2;
    spread = (1 + sqrt(squares)) * inverse_length;
  }

  double inverse_length, offset;
  /// How much the sums' errors grow.
  double spread;
};

/// Of a row that was multiplied by 2^exponent. docs/bounds.md has the allowances.
__device__ __forceinline__ Bounded bound_of(const DirectTask& task, int group, int exponent, int row, CodedSums coded) {
  if (row < 0) return {topk::absent_row()};
  const bool is_local = task.groups.count > 0;
  const Frame frame = is_local ? task.groups.frame_of(group, task.filtering.frame) : task.filtering.frame;
  const bool normalises = is_cosine(frame.measure) && !is_local, is_on_sphere = is_cosine(frame.measure) && is_local;
  const double error = static_cast<double>(frame.dims / row_lanes + 24) * 0x1p-24, squares = coded.squares;
  const double length = sqrt(squares) * (1 + error);
  // Codes that may have overflowed count as zeros.
  const bool has_codes = length < 0x1p15;
  const double of_subnormals = normalises && coded.is_zero ? 0 : 0x1p-13 * sqrtf(static_cast<float>(frame.dims));
  double lost = error * length + (has_codes ? sqrtf(coded.losses) : length) + of_subnormals;
  double scale = !normalises ? ldexp(1.0, -exponent) : coded.is_zero ? 1 : rsqrt(squares);
  double raise = is_l2(frame.measure) || is_on_sphere ? 2 * error * length * length * scale * scale : 0, tilt = 0;
  RowSums sums{length * length * scale * scale};
  if (is_on_sphere) sums.along = along_on_sphere(sums.squares, true);
  if (is_on_sphere && !coded.is_zero) {
    const OnSphere sphere(task.groups.centre_squares[group], squares * scale * scale, coded.along * scale * scale);
    const double inverse = sphere.inverse_length;
    scale *= inverse;
    tilt = inverse - 1;
    sums = {sums.squares * inverse * inverse, sphere.offset};
    raise = raise * inverse * inverse * sphere.spread + 0x1p-36 * (length * scale + fabs(tilt)) + 0x1p-50;
    lost += 2 * error * length * sphere.spread * sphere.spread + (0x1p-20 * fabs(tilt) + 0x1p-45) / scale;
  }
  if (!(scale < topk::greatest_length && frame.can_bound(Side::gallery, sums))) {
    check_values(task.gallery, row, &task.report->bad_row);
    return {topk::unbounded_row()};
  }
  topk::RowBound bound = frame.bound(Side::gallery, topk::Precision::float16, sums, static_cast<float>(scale),
                                     static_cast<float>(lost * lost));
  bound.offset += static_cast<float>(raise);
  if (!has_codes) bound.scale = 0;
  return {bound, 2 * static_cast<float>(raise) + 0x1p-18F * fabsf(bound.offset), static_cast<float>(tilt)};
}

}  // namespace rankfold::search
