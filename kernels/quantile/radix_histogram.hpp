#pragma once

// Counts values by their keys: unsigned integers, as wide as the values, that order as they do.

#include <algorithm>

#include "core/device.hpp"
#include "core/dtype.hpp"
#include "kernels/exact/terms.hpp"

namespace rankfold::quantile {

using Key = std::uint64_t;

/// How a type's bits become keys. -0 comes just before +0, and NaN lies beyond the infinities.
template <class Word>
struct Keying {
  Word kept;
  Word flipped;
  Word flipped_if_negative;

  /// With `sizes`, floats lose their sign.
  static Keying of(DType dtype, bool sizes = false) {
    const auto sign = static_cast<Word>(Word{1} << (8 * size_of(dtype) - 1));
    const auto rest = static_cast<Word>(sign - 1);
    return {sizes ? rest : static_cast<Word>(sign | rest), is_unsigned(dtype) ? Word{0} : sign,
            is_float(dtype) && !sizes ? rest : Word{0}};
  }

  template <class Stored>
  RANKFOLD_HD Word key_of(Stored bits) const {
    const auto negative = static_cast<Word>(static_cast<std::make_signed_t<Stored>>(bits) >> (8 * sizeof(Stored) - 1));
    return ((bits & kept) ^ flipped) ^ (negative & flipped_if_negative);
  }

  RANKFOLD_HD double value_of(Word key, DType dtype) const {
    const Key bits = key ^ flipped ^ ((key & flipped) == 0 ? flipped_if_negative : 0);
    return visit(dtype, [&](auto value) {
      memcpy(&value, &bits, sizeof value);
      return static_cast<double>(value);
    });
  }
};

/// The keys from `first` to `last`.
struct Interval {
  Key first = 0;
  Key last = 0;

  bool operator==(const Interval&) const = default;
  /// Cut into at most 2^bits bins, each has 2 to this power keys.
  RANKFOLD_HD int shift_for(int bits) const {
    return last == first ? 0 : std::max(64 - exact::leading_zeros(last - first) - bits, 0);
  }
};

/// `count` lists of `length` values in device memory, `pitch` values apart.
struct Lists {
  const void* values;
  DType dtype;
  Index length;
  Index count = 1;
  Index pitch = 0;
  /// Whether floats count by their magnitudes.
  bool sizes = false;
};

/// The most bins, and intervals, that one sweep of a list counts in.
inline constexpr int table_bits = 13;
inline constexpr int table_size = 1 << table_bits;
inline constexpr int least_bin_bits = 6;
inline constexpr int most_intervals = table_size >> least_bin_bits;

/// What is counted, and where, all in device memory. Each list has `per_list` ascending intervals, which are disjoint,
/// but for repeats of the last.
struct RadixHistogram {
  const Interval* intervals;
  int per_list;
  int bin_bits;
  /// 2^bin_bits for each interval. They merge by their sum.
  std::int64_t* counts;
  /// For 64-bit keys alone, two for each interval or bin: its least key, and the complement of its greatest, each with
  /// the top bit flipped. They merge by their minimum.
  std::int64_t* extremes;
  /// Each key then goes straight to `extremes`, so it is for rounds in which few count.
  bool extremes_by_bin;
  /// Whether so few values lie in the intervals, and in any one, that each may go straight to `counts`.
  bool is_sparse = false;

  int intervals_per_sweep() const { return table_size >> bin_bits; }
};

RANKFOLD_HD std::int64_t as_extreme(Key key) { return static_cast<std::int64_t>(key ^ Key{1} << 63); }
inline Key from_extreme(std::int64_t extreme) {
  return static_cast<Key>(extreme) ^ Key { 1 } << 63;
}

/// Adds each list's values to its part of the radix histogram.
void count(const Cpu& cpu, const Lists& lists, const RadixHistogram& radix_histogram);
void count(const Gpu& gpu, const Lists& lists, const RadixHistogram& radix_histogram);

/// Calls `body` with a zero of the unsigned type that is as wide as `dtype`.
template <class Body>
void visit_bits(DType dtype, const Body& body) {
  if (size_of(dtype) == 1) return body(std::uint8_t{});
  if (size_of(dtype) == 2) return body(std::uint16_t{});
  size_of(dtype) == 4 ? body(std::uint32_t{}) : body(std::uint64_t{});
}

}  // namespace rankfold::quantile
