#pragma once

// Multiplies two codes on the tensor cores, and keeps only the pairs whose upper bound reaches their probe's pruning
// threshold.

#include "kernels/topk/codes.hpp"

namespace rankfold::topk {

/// A GPU's codes are cut into slabs, each as it will lie in shared memory, so that one bulk copy takes it there.
inline constexpr int slab_rows = 128;
inline constexpr int slab_row_bytes = QuantisedCodes::byte_multiple;
inline constexpr int slab_bytes = slab_rows * slab_row_bytes;

/// Where a byte of a row is within its slab. Pieces of 16 bytes are permuted, so that eight rows' share no bank.
RANKFOLD_HD int place_in_slab(int row, int byte) { return row * slab_row_bytes + (byte ^ (row % 8 * 16)); }

/// The slab that holds this row, and the `step`th part of its bytes.
RANKFOLD_HD std::byte* slab_of(const QuantisedCodes& codes, Index row, Index step) {
  return codes.values + row / slab_rows * slab_rows * codes.row_bytes + step * slab_bytes;
}

RANKFOLD_HD std::byte* address_in(const QuantisedCodes& codes, Index row, Index byte) {
  return slab_of(codes, row, byte / slab_row_bytes) + place_in_slab(row % slab_rows, byte % slab_row_bytes);
}

/// The pairs that survive: a table with a line of `capacity` for each probe, filled in any order.
struct Survivors {
  /// For each row of the probes' codes. NaN closes a line, as for padding, and the prefilter closes one that overflows.
  float* pruning_thresholds;
  /// The prefilter adds to them, beyond the capacity too.
  int* counts;
  /// Rows of the gallery's codes, and the pairs' upper bounds.
  int* rows;
  float* uppers;
  Index capacity;
  /// Only a line's best pair is wanted, so the prefilter raises the pruning thresholds itself, to its survivors' lower
  /// bounds. It sets the counts, and only they show that a line has overflowed.
  bool wants_best = false;
  /// In the place of the lines: a bit for each of a probe's `capacity` rows, which is set if the pair survives.
  unsigned long long* marks = nullptr;
  /// With `wants_best` and float16, to try a faster way: the gallery's rows, and the power of two that is their scale.
  /// It overflows if one has another, or if a few pairs are about as good as the best.
  int leader_rows = 0;
  float leader_scale = 0;
  /// And the bytes of a row that may not be padding, if it has less than a slab.
  int leader_bytes = slab_row_bytes;
};

void prefilter(const Gpu& gpu, const QuantisedCodes& probes, const QuantisedCodes& gallery, const Survivors& survivors);

/// The two that it chooses from. The second returns false unless the card is an H100 or H200, with all its shared
/// memory.
void prefilter_on_any_card(const Gpu& gpu, const QuantisedCodes& probes, const QuantisedCodes& gallery,
                           const Survivors& survivors);
bool prefilter_on_sm90a(const Gpu& gpu, const QuantisedCodes& probes, const QuantisedCodes& gallery,
                        const Survivors& survivors);

}  // namespace rankfold::topk
