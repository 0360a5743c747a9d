#pragma once

// How the kernels hold an item: int8, cut into chunks of 16 dimensions, each segment padded with zeros to whole chunks.
//
//   --step 20, 50 dimensions:   | 16 | 4 + zeros || 16 | 4 + zeros || 10 + zeros | zeros || zeros | zeros |
//   weights:                      0    segment 0     0    segment 1    0            segment 2  0     0
//
// Zeros change no dot product and a zero weight changes no sum, so every step comes down to the one case.

#include <algorithm>

#include "core/index.hpp"

namespace rankfold::score {

/// Dimensions in a chunk: the depth of one int8 tensor-core instruction.
inline constexpr int chunk_dims = 16;
/// A member is padded to a multiple of this many chunks, so that kernels can unroll without a remainder.
inline constexpr int group_chunks = 4;
/// The longest member whose dot products and sums of squares fit 32 bits: 131,071 x 128 x 128 < 2^31.
inline constexpr int most_dims = 131071;

struct Layout {
  /// All arguments are positive, and `member_dims` is at most most_dims. `step_dims` and `prefix` may exceed it.
  Layout(Index member_count, Index member_dims, Index step_dims, Index prefix)
      : members(member_count),
        dims(static_cast<int>(member_dims)),
        used_dims(static_cast<int>(std::min(prefix, member_dims))),
        step(static_cast<int>(std::min(step_dims, member_dims))),
        stored_segments((dims + step - 1) / step),
        segments((used_dims + step - 1) / step),
        segment_chunks((step + chunk_dims - 1) / chunk_dims) {
    const int last_dims = used_dims - (segments - 1) * step;
    const int filled = (segments - 1) * segment_chunks + (last_dims + chunk_dims - 1) / chunk_dims;
    chunks = (filled + group_chunks - 1) / group_chunks * group_chunks;
  }

  Index members;
  int dims;             ///< Of a member, as stored.
  int used_dims;        ///< Those within the prefix.
  int step;             ///< Dimensions in a segment.
  int stored_segments;  ///< Of a member, as a weight file counts them.
  int segments;         ///< Those within the prefix.
  int segment_chunks;   ///< Chunks in a segment.
  int chunks = 0;       ///< Chunks in a member, padding included.

  RANKFOLD_HD Index item_chunks() const { return members * chunks; }
  RANKFOLD_HD Index item_bytes() const { return item_chunks() * chunk_dims; }

  /// Whether stored int8 rows are in this layout already.
  bool matches_storage() const { return used_dims == dims && chunks * chunk_dims == dims && step % chunk_dims == 0; }

  /// The dimensions held from a byte of a padded member to the end of its segment. Empty for padding.
  RANKFOLD_HD Range dims_from(int byte) const {
    const int segment_start = byte / (segment_chunks * chunk_dims) * step;
    return {segment_start + byte % (segment_chunks * chunk_dims), std::min(segment_start + step, used_dims)};
  }

  /// The segment whose weight a chunk carries, or -1 for none.
  RANKFOLD_HD int segment_ending_at(int chunk) const {
    if (segment_chunks == 1) return chunk < segments ? chunk : -1;
    const int segment = chunk / segment_chunks;
    const bool ends = (chunk + 1) % segment_chunks == 0 || chunk + 1 == chunks;
    return ends && segment < segments ? segment : -1;
  }
};

}  // namespace rankfold::score
