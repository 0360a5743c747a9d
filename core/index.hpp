#pragma once

#include "rankfold/types.hpp"

// Marks arithmetic that is written once for the host and the device.
#ifdef __CUDACC__
#define RANKFOLD_HD __host__ __device__ __forceinline__
#else
#define RANKFOLD_HD inline
#endif

namespace rankfold {

inline constexpr Index kibibyte = 1024;
inline constexpr Index mebibyte = 1024 * kibibyte;
inline constexpr Index gibibyte = 1024 * mebibyte;

RANKFOLD_HD constexpr Index ceil_div(Index count, Index divisor) { return count / divisor + (count % divisor != 0); }
RANKFOLD_HD constexpr Index round_up(Index count, Index multiple) { return ceil_div(count, multiple) * multiple; }

/// The half-open interval [begin, end).
struct Range {
  Index begin = 0;
  Index end = 0;

  constexpr Index size() const { return end - begin; }
  constexpr bool empty() const { return end <= begin; }
  constexpr bool operator==(const Range&) const = default;
  /// What it shares with `other`. Its size is never negative.
  constexpr Range within(Range other) const {
    const Index first = begin > other.begin ? begin : other.begin;
    const Index last = end < other.end ? end : other.end;
    return {first, last > first ? last : first};
  }
};

/// Part `part` of `count` items cut into `parts` consecutive parts whose sizes differ by at most one.
constexpr Range balanced_part(Index count, Index parts, Index part) {
  const Index size = count / parts;
  const Index longer = count % parts;
  const Index begin = part * size + (part < longer ? part : longer);
  return {begin, begin + size + (part < longer)};
}

/// All of those parts.
inline std::vector<Range> balanced_parts(Index count, Index parts) {
  std::vector<Range> all;
  all.reserve(parts);
  for (Index part = 0; part < parts; ++part) all.push_back(balanced_part(count, parts, part));
  return all;
}

/// By bisection, the greatest size from 1 to `most` that `fits`; or 1 if none does.
template <class Fits>
Index largest_that_fits(Index most, const Fits& fits) {
  if (most <= 1 || fits(most)) return most < 1 ? 1 : most;
  Index enough = 1;
  for (Index too_many = most; too_many - enough > 1;) {
    const Index size = enough + (too_many - enough) / 2;
    (fits(size) ? enough : too_many) = size;
  }
  return enough;
}

/// A base for what can be neither copied nor moved, unless it says so.
struct NonCopyable {
  NonCopyable() = default;
  NonCopyable(const NonCopyable&) = delete;
  NonCopyable& operator=(const NonCopyable&) = delete;
};

}  // namespace rankfold
