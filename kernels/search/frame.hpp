#pragma once

// Turns every metric into one form that the prefilter can bound: x . y + a term of the row + a term of the probe.
// x and y are the rows moved to the gallery's centre, since what codes lose grows with their lengths.
// docs/bounds.md has the proof.

#include "kernels/search/arithmetic.hpp"
#include "kernels/topk/bound.hpp"

namespace rankfold::search {

enum class Side { gallery, probes };

/// Of a row in the frame: its sum of squares, its dot product with the centre, and its greatest magnitude.
struct RowSums {
  double squares = 0;
  double along = 0;
  float peak = 0;
};

struct Frame {
  Measure measure = Measure::cosine;
  Index dims = 0;
  /// A power of two that brings the values into float32's range. 1 for a cosine.
  double shrink = 1;
  /// In device memory, and already multiplied by `shrink`.
  const double* centre = nullptr;
  double centre_squares = 0;
  /// Of a row in the frame or, for a cosine with no centre, as it is stored.
  double usual_length = 1;
  /// Whether int8 codes are made after a fixed rotation, which spreads a few large values over all the dimensions.
  bool rotates = false;
  /// Whether a usual row differs from the others in so few dimensions that many pairs will tie.
  bool is_sparse = false;

  /// An inner product leaves the probes where they are: their lengths need not be anything like the gallery's.
  RANKFOLD_HD bool centres(Side side) const { return side == Side::gallery || measure != Measure::ip; }

  /// A value in the frame is `fma(value, factor, -centre)`. `squares` are the row's own, and count only for a cosine.
  RANKFOLD_HD double factor(double squares) const {
    if (!is_cosine(measure)) return shrink;
    return squares > 0 ? 1 / std::sqrt(squares) : 0;
  }

  /// No less than the row's length before it was moved.
  RANKFOLD_HD double reach(Side side, const RowSums& sums) const {
    return std::sqrt(sums.squares) + (centres(side) ? std::sqrt(centre_squares) : 0);
  }

  /// Beyond this, a sum might overflow.
  RANKFOLD_HD double greatest_reach() const { return std::min(topk::greatest_length / 2, 0x1p500 * shrink); }

  /// The share of a row's reach that covers the rounding of keys.
  RANKFOLD_HD double rest_share() const {
    return is_l2(measure) ? 0 : std::sqrt(10 * 0x1p-53 * static_cast<double>(dims + 2));
  }

  RANKFOLD_HD double offset_of(const RowSums& sums) const {
    return is_l2(measure) ? -sums.squares / 2 : is_cosine(measure) ? sums.along : 0;
  }

  /// False too if the row is not finite.
  RANKFOLD_HD bool can_bound(Side side, const RowSums& sums) const {
    return dims <= topk::most_codes_columns && reach(side, sums) <= greatest_reach();
  }

  RANKFOLD_HD static float scale_for(topk::Precision precision, const RowSums& sums) {
    const auto extent = static_cast<float>(precision == topk::Precision::int16 ? std::sqrt(sums.squares) : sums.peak);
    return std::max(extent, float{topk::least_length}) / (precision == topk::Precision::int8 ? 127.0F : 32000.0F);
  }

  /// `losses` is the sum of the squares of what rounding lost, in units of `scale`, as float32 adds it up.
  RANKFOLD_HD topk::RowBound bound(Side side, topk::Precision precision, const RowSums& sums, float scale,
                                   float losses) const {
    const double rest = is_l2(measure) ? 0 : rest_share() * reach(side, sums);
    const double of_rotation = rotates && precision == topk::Precision::int8 ? 0x1p-18 * std::sqrt(sums.squares) : 0;
    const double lost = scale * std::sqrt(static_cast<double>(losses)) * (1 + 0x1p-7) + of_rotation;
    return topk::row_bound(precision, dims, scale, {std::sqrt(sums.squares), lost, rest}, offset_of(sums));
  }

  /// No less than how far a probe is from the centre.
  RANKFOLD_HD float distance_from_centre(const RowSums& sums) const {
    const double more =
        centres(Side::probes) ? 0 : (centre_squares + sums.squares) * 0x1p-32 + centre_squares - 2 * sums.along;
    return static_cast<float>(std::sqrt(sums.squares + more) * (1 + 0x1p-20) + topk::least_length);
  }

  RANKFOLD_HD double probe_term(const RowSums& sums) const {
    if (is_l2(measure)) return -sums.squares / 2 * (1 - 0x1p-30);
    return is_cosine(measure) ? sums.along + centre_squares : sums.along;
  }

  /// Every pair of a probe whose key is at least this one has an upper bound of at least the result.
  RANKFOLD_HD float pruning_threshold_for(double key, double term) const {
    const double goal = in_units(key) - (measure == Measure::cosine_distance ? 0x1p-51 : 0);
    if (std::isinf(goal)) return static_cast<float>(goal);
    return topk::rounded_down(goal - term - 0x1p-49 * (std::fabs(goal) + std::fabs(term)));
  }

  /// Every pair of a probe whose lower bound is at least the result has at least this key.
  RANKFOLD_HD float sure_threshold_for(double key, double term) const {
    const double goal = in_units(key) + (is_cosine(measure) ? 0x1p-50 : 0);
    if (std::isinf(goal)) return static_cast<float>(goal);
    const double allowance = (is_l2(measure) ? 0x1p-28 : 0x1p-48) * (std::fabs(goal) + std::fabs(term));
    return -topk::rounded_down(term - goal - allowance);
  }

  RANKFOLD_HD double in_units(double key) const {
    const double goal = key * shrink;
    if (measure == Measure::cosine_distance) return 1 + key;
    if (measure == Measure::ip) return goal * shrink;
    if (measure == Measure::l2sq) return goal * shrink / 2;
    return measure == Measure::l2 ? goal * std::fabs(goal) / 2 : goal;
  }
};

/// About a local centre, a cosine is 1 less half the squared distance. This is then a row's `along`, with 1 for the
/// centre's squares. Unlike a dot product with the centre, it is as accurate as the row is near.
RANKFOLD_HD double along_on_sphere(double squares, bool is_zero) { return -(squares + is_zero) / 2; }

}  // namespace rankfold::search
