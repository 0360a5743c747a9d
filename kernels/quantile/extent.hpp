#pragma once

// The least and the greatest of some values, which are aligned to tile_alignment.

#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include "core/device.hpp"
#include "core/dtype.hpp"

namespace rankfold::quantile {

enum class Among { finite, positive };

inline constexpr std::int64_t no_key = std::numeric_limits<std::int64_t>::max();

/// The least and the greatest finite value of type T among those added.
template <class T>
struct Extent {
  using Value = std::conditional_t<std::is_same_v<T, Half>, float, T>;
  static constexpr Value largest = std::numeric_limits<Value>::max();
  static constexpr Value lowest = std::numeric_limits<Value>::lowest();
  static constexpr Value least_positive = std::is_integral_v<T> ? 1 : std::numeric_limits<Value>::denorm_min();

  /// Values below this are passed over.
  Value floor = lowest;
  Value least = largest;
  Value greatest = lowest;

  RANKFOLD_HD static Extent of(Among among) { return {among == Among::positive ? least_positive : lowest}; }
  RANKFOLD_HD static bool at_least(Value a, Value b) { return a >= b; }

  // Comparisons with NaN are false, and each infinity could win only one of the two.
  RANKFOLD_HD Value lower(Value so_far, T element) const {
    const auto value = static_cast<Value>(element);
    const Value finite = at_least(value, floor) ? value : largest;
    return finite < so_far ? finite : so_far;
  }

  RANKFOLD_HD static Value higher(Value so_far, T element) {
    const auto value = static_cast<Value>(element);
    const Value finite = at_least(largest, value) ? value : lowest;
    return finite > so_far ? finite : so_far;
  }

  RANKFOLD_HD void add(T element) {
    least = lower(least, element);
    greatest = higher(greatest, element);
  }

  RANKFOLD_HD bool empty() const { return least > greatest || greatest < floor; }
  RANKFOLD_HD std::int64_t least_key() const { return ordered_key(static_cast<double>(least)); }
  /// Of the negated value, so that both keys merge by a minimum.
  RANKFOLD_HD std::int64_t greatest_key() const { return ordered_key(-static_cast<double>(greatest)); }
};

/// The two keys of an extent with no values. Keys merge by their minimum.
std::vector<std::int64_t> empty_extent();

/// Widens the extent in `keys` to take in the finite values.
void widen(const Cpu& cpu, const void* values, DType dtype, Index size, std::int64_t* keys,
           Among among = Among::finite);
void widen(const Gpu& gpu, const void* values, DType dtype, Index size, std::int64_t* keys,
           Among among = Among::finite);

/// The least and the greatest value, unless there was none.
std::optional<std::pair<double, double>> limits_of(const std::vector<std::int64_t>& keys);

}  // namespace rankfold::quantile
