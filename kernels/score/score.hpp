#pragma once

// Scores a block of probes against tiles of gallery rows. For one pair,
//
//     sum = fma(dot(member, segment) * gallery weight, probe weight, sum)        members outermost, in float64
//
// where the dot product covers the member up to the segment's end. Every back end and every path gives these bits.
//
// Method: a blocked matrix product of int8 segments. Ours: the prefix cosines are formed as it goes, in a fixed order.

#include <memory>
#include <string_view>

#include "core/buffer.hpp"
#include "core/dtype.hpp"
#include "kernels/score/arithmetic.hpp"
#include "kernels/score/bound.hpp"
#include "kernels/topk/codes.hpp"
#include "kernels/topk/footprint.hpp"
#include "kernels/topk/lists.hpp"

namespace rankfold::score {

using topk::Footprint, topk::Lists, topk::Match;

/// Supplied weights: (rows, members, stored segments), or (rows, members).
struct Weights {
  /// Null for the default weights.
  const void* values = nullptr;
  DType dtype = DType::float64;
  bool one_per_member = false;
  /// What an error calls them.
  std::string_view name;
};

/// Consecutive items as they are stored, (rows, members, dims), in device memory that is aligned to 16 bytes.
/// A value that is not finite, or a weight that is not valid, is an InputError that names the first such row.
struct Items {
  /// Their numbers in the whole input. Never empty.
  Range rows;
  const void* values = nullptr;
  DType dtype = DType::int8;
  std::string_view name;
  Weights weights;
};

/// When a GPU rules pairs out with the float16 bound instead of scoring them. Only speed depends on it.
struct Pruning {
  bool enabled = false;
  /// Rows that must have been seen, for each place in a list, before the lists turn enough pairs away.
  Index rows_per_place = 256;
  /// A pair scored on its own costs as much as this many in the exact kernel, which takes a tile that keeps more.
  Index survivor_cost = 128;
};

struct Plan {
  Layout layout;
  /// The block's probes, by their numbers in the whole input. Never empty.
  Range probes;
  /// The places in a list, or 0 for every score.
  Index top = 0;
  double min_score = -std::numeric_limits<double>::infinity();
  bool exclude_self = false;
  Pruning pruning;

  topk::Selection selection() const { return {min_score, exclude_self, probes.begin}; }
};

/// Whether a rank's work is enough to repay the bound's further steps: some milliseconds in the exact kernel.
inline bool worth_pruning(const Layout& layout, Index probes, Index gallery_rows) {
  constexpr double least_chunk_pairs = 2e10;
  constexpr Index selection_as_chunks = 24;
  return static_cast<double>(probes) * gallery_rows * (layout.item_chunks() + selection_as_chunks) >= least_chunk_pairs;
}

/// What the bound takes of memory for the fewest probes and rows.
inline Index least_pruning_bytes(const Layout& layout) {
  return 2 * topk::QuantisedCodes::row_multiple * Bands::finest(layout).columns(layout) * Index{sizeof(Half)};
}

Footprint footprint(const Cpu& cpu, const Plan& plan, Index tile_rows);
Footprint footprint(const Gpu& gpu, const Plan& plan, Index tile_rows);

/// What pruning has done so far.
struct PruningCounts {
  /// Gallery rows that the bound dealt with, and the pairs among them that had to be scored.
  Index rows = 0;
  Index survivors = 0;
  /// Gallery rows that the bound was tried on in vain.
  Index rows_given_up = 0;
};

/// Holds a block of probes, ready for the kernels.
class Scorer {
 public:
  virtual ~Scorer() = default;

  /// Takes some of the plan's probes. All must be in before the first gallery tile.
  virtual void add_probes(const Items& probes) = 0;
  /// Writes the table (probes, gallery.rows). For a plan with no `top`.
  virtual void score_all(const Items& gallery, double* scores, Scratch scratch) = 0;
  /// Merges the rows into the lists. Tiles may come in any order, but no row twice.
  virtual void keep_top(const Items& gallery, Lists lists, Scratch scratch) = 0;

  virtual PruningCounts pruning_counts() const { return {}; }
};

std::unique_ptr<Scorer> make_scorer(const Cpu& cpu, const Plan& plan);
std::unique_ptr<Scorer> make_scorer(const Gpu& gpu, const Plan& plan);

}  // namespace rankfold::score
