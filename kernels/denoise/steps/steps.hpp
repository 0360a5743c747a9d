#pragma once

// The steps around the transform, and the transform one level at a time for signals that come in windows. Each gives
// the same bits on every device.

#include <memory>

#include "kernels/denoise/denoise.hpp"

namespace rankfold::denoise {

/// The same `length` samples of several signals, in device memory and the working type.
struct Stretch {
  std::byte* values = nullptr;
  Index value_bytes = 0;
  Index rows = 0;
  Index length = 0;
  Index pitch = 0;

  /// Rows of a band need room after them, since a CPU works in whole vectors.
  static constexpr Index band_slack = 32;

  static Stretch take(Scratch& scratch, DType working, Index rows, Index length, Index slack = 0) {
    return {scratch.take<std::byte>(rows * (length + slack) * size_of(working)), size_of(working), rows, length,
            length + slack};
  }
  Stretch samples(Range part) const {
    return {values + part.begin * value_bytes, value_bytes, rows, part.size(), pitch};
  }
  Stretch signals(Range part) const {
    return {values + part.begin * pitch * value_bytes, value_bytes, part.size(), length, pitch};
  }

  template <class Real>
  RANKFOLD_HD Real* row(Index number) const {
    return reinterpret_cast<Real*>(values) + number * pitch;
  }
};

/// Tables whose columns are signals: `slabs` of them, one after another, of which the first `width` columns count.
struct Columns {
  std::byte* values;
  DType dtype;
  Index slabs;
  Index length;
  Index width;
  Index pitch;
};

/// A finite sample. Its `place` counts from 1, so that zeros stand for none.
struct Anchor {
  Index place = 0;
  double value = 0;
};

/// What some samples of a signal show. All zeros stands for no samples.
struct Outline {
  Anchor first;
  Anchor last;
  /// Of the finite samples.
  double least = 0;
  double greatest = 0;
  Index missing = 0;

  RANKFOLD_HD void append(const Outline& later) {
    missing += later.missing;
    if (later.first.place == 0) return;
    least = first.place == 0 || later.least < least ? later.least : least;
    greatest = first.place == 0 || later.greatest > greatest ? later.greatest : greatest;
    if (first.place == 0) first = later.first;
    last = later.last;
  }
};

/// The nearest finite samples on each side of some others.
struct Neighbours {
  Anchor before;
  Anchor after;
};

/// Sums for the variance of a signal, and of what was removed from it. A leaf's have a fixed order, and leaves are then
/// appended in theirs.
struct Moments {
  static constexpr Index leaf_length = 2048;

  double count = 0;
  double sums[2] = {};
  double squares[2] = {};

  RANKFOLD_HD void append(const Moments& later) {
    count += later.count;
    for (int i = 0; i < 2; ++i) {
      sums[i] += later.sums[i];
      squares[i] += later.squares[i];
    }
  }
  /// The sum of squared deviations: of the signal for 0, and of what was removed for 1.
  RANKFOLD_HD double deviations(int which) const {
    const double total = count == 0 ? 0 : squares[which] - sums[which] / count * sums[which];
    return total < 0 ? 0 : total;
  }
};

/// Pointers are to device memory, with an item for each row unless it says otherwise.
class Steps {
 public:
  virtual ~Steps() = default;
  static std::unique_ptr<Steps> on(const Device& device, DType working);

  /// The rows are the first slab's columns, then the next one's.
  virtual void transpose_to_rows(const Columns& from, const Stretch& to) const = 0;
  virtual void transpose_to_columns(const Stretch& from, const Columns& to) const = 0;
  virtual void copy(const Stretch& from, const Stretch& to) const = 0;

  /// For `outline` and `bridge`.
  static Index outline_bytes(Index rows, Index length);
  /// The stretch starts at sample `origin` of the signals. Outlines are `pitch` apart.
  virtual void outline(const Stretch& signals, Index origin, Outline* outlines, Index pitch, Scratch scratch) const = 0;
  /// Draws straight lines across samples that are not finite, and level ones beyond the ends. `around` may be null.
  virtual void bridge(const Stretch& signals, Index origin, const Neighbours* around, Scratch scratch) const = 0;
  /// Writes NaN where `original` is not finite. That may be of a narrower floating type.
  virtual void reopen_gaps(const Stretch& original, DType dtype, const Stretch& result) const = 0;

  /// Each leaf's Moments, `pitch` apart from row to row, over the samples whose result is a number. They are taken
  /// about the first sample of `centres`, which the result has lost unless it `keeps_offset`.
  virtual void moments(const Stretch& original, const Stretch& result, const Stretch& centres, bool keeps_offset,
                       Moments* leaves, Index pitch) const = 0;
  /// Each row's two deviations, from its leaves: first those of all the signals, then those of what was removed.
  virtual void deviations(const Moments* leaves, Index rows, Index per_row, double* totals) const = 0;
  /// NaN for a row that is not valid.
  virtual void sigmas(const RowFacts* facts, Index rows, double* sigmas) const = 0;

  virtual void centre(const Stretch& signals, const RowFacts* facts) const = 0;
  virtual void restore(const Stretch& signals, const RowFacts* facts, bool with_offset) const = 0;
  /// One level of a recipe's transform. The bands need band_slack, and either may be empty in the inverse.
  virtual void analyse(const Recipe& recipe, const Stretch& signals, const Stretch& approximation,
                       const Stretch& detail) const = 0;
  virtual void synthesise(const Recipe& recipe, const Stretch& approximation, const Stretch& detail,
                          const Findings& findings, int level, const Stretch& signals) const = 0;
  /// One level of the stationary transform, on a lone row whose taps are `step` values apart: forwards to analyse, and
  /// backwards to synthesise. Each sum is that of the low-pass filter on `smooth` and then of the high-pass one on
  /// `sharp`, from its own place in them. Either may be empty.
  virtual void filter_strided(const Recipe& recipe, Index step, const Stretch& smooth, const Stretch& sharp,
                              const Stretch& sums) const = 0;
  /// Shrinks a level's details, which are a lone row in which `signals` take turns.
  virtual void shrink_interleaved(const Stretch& details, Index signals, const Findings& findings, int level,
                                  Shrink how) const = 0;
  /// The energy of each leaf of a band in its row's `units`, `pitch` apart from row to row.
  virtual void leaf_energies(const Stretch& band, const double* units, double* leaves, Index pitch) const = 0;
  /// Each leaf of a band has this many places in a shortlist.
  static constexpr Index places_per_leaf = 32;
  /// Fills them with its first sizes that lie within its row's two `bounds`, and then with zeros.
  virtual void shortlist(const Stretch& band, const double* bounds, const Stretch& places) const = 0;
};

}  // namespace rankfold::denoise
