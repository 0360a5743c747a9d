#pragma once

// The statistics of many slices at once. A *cell* has one slice, or with labels one for each. Every pointer is to the
// device's memory.
//
// Method: power sums in fixed point, and radix select. Ours: a cell's sums are only as long as its type needs.

#include <optional>

#include "core/device.hpp"
#include "kernels/exact/operand.hpp"
#include "kernels/stats/moments.hpp"

namespace rankfold::stats {

/// Where the elements of a box lie, in C order.
struct Strides {
  static constexpr int most_axes = 16;
  int axes = 0;
  Index extents[most_axes]{}, steps[most_axes]{};

  /// The next axis. It joins the last if it goes on from that.
  void add(Index extent, Index step) {
    if (extent == 1) return;
    if (axes > 0 && steps[axes - 1] == extent * step) extent *= extents[--axes];
    extents[axes] = extent;
    steps[axes++] = step;
  }
  bool is_packed() const { return axes == 0 || (axes == 1 && steps[0] == 1); }
};

/// A step for each element, or for each of those that `order` lists.
struct FindOffsets {
  Strides strides;
  const Index* order;
  Index* offsets;

  RANKFOLD_HD void operator()(Index i) const {
    Index rest = order ? order[i] : i, offset = 0;
    for (int axis = strides.axes - 1; axis >= 0; rest /= strides.extents[axis--])
      offset += rest % strides.extents[axis] * strides.steps[axis];
    offsets[i] = offset;
  }
};

/// Makes a packed list for each cell, of the elements at its offset plus each place's.
struct Gathering {
  exact::Operand from;
  const Index* cell_offsets;
  const Index* place_offsets;
  Index cells, places;
  void* lists;
};

void gather(const Cpu& cpu, const Gathering& job);
void gather(const Gpu& gpu, const Gathering& job);

/// Each cell's list starts `pitch` elements after the last. Or else its values lie as a Gathering has them.
struct Lists {
  exact::Operand values{};
  Index pitch = 0;
  const Index* cell_offsets = nullptr;
  const Index* place_offsets = nullptr;
  /// Whether it is the cells that lie side by side then.
  bool is_turned = false;

  RANKFOLD_HD Index offset_of(Index cell, Index place) const {
    return cell_offsets ? cell_offsets[cell] + place_offsets[place] : cell * pitch + place;
  }
};

/// Whether the product of two such values is exact in float64.
RANKFOLD_HD bool is_short(DType dtype) {
  return dtype < DType::int32 || dtype == DType::float16 || dtype == DType::float32;
}

/// Whether `add` takes lists of this type, with no weights, that have not been gathered.
inline bool adds_in_place(const Device& device, DType dtype, bool is_turned = false) {
  return (device.is_gpu() || is_turned) && is_short(dtype);
}

/// Some places of every list, all of one label.
struct Segment {
  Index label, begin, count;
};

/// The sums of all the cells, label by label. Checkpoints hold them.
struct Sums {
  /// A cell's first words count its NaN, its infinities, and the finite values whose weights are not.
  enum : int { nan_word, infinity_word, unweighed_word, counting_words };

  /// The limbs of one sum among a cell's words. The first weighs 2^(32 low).
  struct Limbs {
    int word, count, low;
  };

  /// Of the weights, if there are any, and of the weighted values and squares.
  Limbs powers[3];
  Index cells = 0;
  /// They start as zeros, and merge by their sum.
  Index* words = nullptr;
  /// Two for each cell, of its greatest value and of its least negated. They start as `no_key`, and merge by their
  /// maximum.
  Index* keys = nullptr;
  static constexpr Index no_key = INT64_MIN;
  /// In the place of the first, where there are no sums since the fields have been written.
  static constexpr Index finished = INT64_MAX;

  static Sums of(DType values, std::optional<DType> weights);

  RANKFOLD_HD int width() const { return powers[2].word + powers[2].count; }
  RANKFOLD_HD int room() const { return moments_room(powers[0].count + 2, powers[2].count); }
  RANKFOLD_HD Index finite(Index state, Index places) const {
    return places - words[state * width() + nan_word] - words[state * width() + infinity_word];
  }
};

inline constexpr int most_piece_values = 256;

struct Adding {
  Lists values, weights;
  /// Of at most `most_piece_values` each.
  const Segment* pieces;
  Index piece_count;
  Sums sums;
};

void add(const Cpu& cpu, const Adding& job);
void add(const Gpu& gpu, const Adding& job);

/// A step for each key.
struct ClearKeys {
  Index* keys;

  RANKFOLD_HD void operator()(Index key) const { keys[key] = Sums::no_key; }
};

/// A step for each cell and label, which makes room in its limbs for 2^30 more values.
struct Carry {
  Sums sums;

  RANKFOLD_HD void operator()(Index state) const {
    for (const Sums::Limbs& limbs : sums.powers) {
      if (limbs.count > 0) exact::carry(sums.words + state * sums.width() + limbs.word, limbs.count);
    }
  }
};

/// The quantiles of whole slices, whose sums are known.
struct Selecting {
  Lists values;
  /// One for each label.
  const Segment* slices;
  Index labels, longest;
  Sums sums;
  const double* shares;
  int share_count;
  /// For each label, cell and share.
  double* found;
};

void select(const Cpu& cpu, const Selecting& job);
void select(const Gpu& gpu, const Selecting& job);

/// Where the results go.
struct Fields {
  enum : int { count, nan, infinite, min, max, sum, mean, variance, std, quantiles, size };

  double* starts[size];
  Index label_step, cell_step, quantile_step;
  /// The first three are then int64.
  bool has_whole_counts;

  RANKFOLD_HD double encoded(Index number) const {
    return has_whole_counts ? bits_as<double>(number) : static_cast<double>(number);
  }
};

/// A step for each cell and label. It spends the sums.
struct Finish {
  Sums sums;
  /// The places that each label has.
  const Index* sizes;
  const double* found;
  int share_count;
  /// `sums.room()` for each step, unless a step has room of its own.
  Index* room;
  Fields fields;

  static constexpr int own_words = 96;
  static RANKFOLD_HD bool has_own_room(const Sums& sums) { return sums.width() + sums.room() <= own_words; }

  RANKFOLD_HD void operator()(Index state) const {
    if (sums.keys[2 * state] == Sums::finished) return;
    Index* words = sums.words + state * sums.width();
    // A GPU interleaves its threads' own memory, so that a warp's steps through it cost what one thread's would.
    Index own[own_words];
    if (has_own_room(sums)) {
      for (int i = 0; i < Sums::counting_words; ++i) own[i] = words[i];
      for (int i = Sums::counting_words; i < sums.width(); ++i) own[i] = words[i];
      words = own;
    }
    const auto power = [&](int which) {
      const Sums::Limbs limbs = sums.powers[which];
      return exact::BigNumber::of(words + limbs.word, limbs.count, limbs.low);
    };
    const Index finite = sums.finite(state, sizes[state / sums.cells]);
    const double nan = quiet_nan<double>();
    Index digits[2];
    const Moments moments =
        words[Sums::unweighed_word] > 0
            ? Moments{nan, nan, nan, nan}
            : moments_of(sums.powers[0].count > 0 ? power(0) : exact::BigNumber::of(finite, digits), power(1), power(2),
                         has_own_room(sums) ? own + sums.width() : room + state * sums.room());
    write(state, words[Sums::nan_word], words[Sums::infinity_word],
          finite > 0 ? -from_ordered_key(sums.keys[2 * state + 1]) : nan,
          finite > 0 ? from_ordered_key(sums.keys[2 * state]) : nan, moments);
  }

  RANKFOLD_HD void write(Index state, Index nans, Index infinities, double least, double greatest,
                         const Moments& moments) const {
    const Index label = state / sums.cells, at = label * fields.label_step + state % sums.cells * fields.cell_step;
    const double values[] = {fields.encoded(sizes[label]),
                             fields.encoded(nans),
                             fields.encoded(infinities),
                             with_quiet_nan(least + 0.0),
                             with_quiet_nan(greatest + 0.0),
                             moments.sum,
                             moments.mean,
                             moments.variance,
                             moments.std};
    for (int field = 0; field < Fields::quantiles; ++field) fields.starts[field][at] = values[field];
    for (int i = 0; i < share_count; ++i)
      fields.starts[Fields::quantiles][at + i * fields.quantile_step] = found[state * share_count + i];
  }
};

/// For slices of one piece each, which `add` takes in place. The sums need not be clear. It writes the fields of most
/// cells with none, and leaves the others to the steps of `finish`.
void add_and_finish(const Gpu& gpu, const Adding& job, const Finish& finish);

}  // namespace rankfold::stats
