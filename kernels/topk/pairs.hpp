#pragma once

// Where kernels put the pairs that they find, when there may be any number.
//
// Method: union-find, with compare-and-swap. Ours: a root is its group's least row, whatever the order of the joins.

#include <atomic>

#include "core/atomics.hpp"
#include "core/buffer.hpp"

namespace rankfold::topk {

/// Groups of rows: each row's parent is a lesser row of its group or, for the least, itself.
struct Forest {
  Index* parents = nullptr;

  RANKFOLD_HD Index root_of(Index row) const {
    for (Index parent = parent_of(row); parent != row; parent = parent_of(row)) {
      const Index grandparent = parent_of(parent);
      if (grandparent != parent) adopt(row, parent, grandparent);
      row = grandparent;
    }
    return row;
  }

  /// Any threads may join rows at once, and the groups do not depend on their order.
  RANKFOLD_HD void join(Index a, Index b) const {
    do {
      a = root_of(a);
      b = root_of(b);
    } while (a != b && !(a < b ? adopt(b, b, a) : adopt(a, a, b)));
  }

  /// Gives `row` a new parent, unless another thread has changed the old one.
  RANKFOLD_HD bool adopt(Index row, Index old_parent, Index parent) const {
#ifdef __CUDA_ARCH__
    return static_cast<Index>(atomicCAS(reinterpret_cast<unsigned long long*>(parents + row), old_parent, parent)) ==
           old_parent;
#else
    return std::atomic_ref(parents[row]).compare_exchange_strong(old_parent, parent, std::memory_order_relaxed);
#endif
  }

  RANKFOLD_HD Index parent_of(Index row) const {
#ifdef __CUDA_ARCH__
    return static_cast<const volatile Index*>(parents)[row];
#else
    return std::atomic_ref(parents[row]).load(std::memory_order_relaxed);
#endif
  }
};

/// A step for each row.
struct FindRoots {
  Forest forest;
  Index* roots;

  RANKFOLD_HD void operator()(Index row) const { roots[row] = forest.root_of(row); }
};

/// A step for each row, which counts for its root unless it is one.
struct CountFollowers {
  const Index* roots;
  Index* followers;

  RANKFOLD_HD void operator()(Index row) const {
    if (roots[row] != row) fetch_add(followers + roots[row], 1);
  }
};

/// Pairs in any order, in device memory. A key is `probe * rows + row`, with the probe counted within its block.
struct PairTable {
  /// The pairs that were added. Those beyond the capacity are lost.
  Index* count = nullptr;
  Index* keys = nullptr;
  double* values = nullptr;
  Index capacity = 0;

  /// All of it in one block of this many bytes.
  static Index bytes(Index capacity) { return (1 + 2 * capacity) * Index{sizeof(Index)}; }
  static PairTable in(std::byte* block, Index capacity) {
    auto* words = reinterpret_cast<Index*>(block);
    return {words, words + 1, reinterpret_cast<double*>(words + 1 + capacity), capacity};
  }
};

/// Where pairs go once they have been counted, so that they need no sorting. Only a GPU's searcher takes it.
struct PairPlaces {
  struct alignas(16) Pair {
    Index probe, row;
  };

  /// Each probe's next place, or -1 if it has no pairs.
  Index* next = nullptr;
  /// Either may be missing.
  Pair* pairs = nullptr;
  double* values = nullptr;
  Index count = 0;
};

/// Of some equal rows, the first stands for itself and the second for all the rest.
struct Multiplicity {
  Index rows = 1;
  Index first_copy = -1;
};

/// Takes the pairs of a block of probes. `probe` is a number within the block.
struct PairCollector {
  /// The block's first probe, and the rows in the whole gallery.
  Index first_probe = 0;
  Index rows = 0;
  PairTable table;
  /// Each probe's pairs, if they are to be counted.
  Index* counts = nullptr;
  /// If the probes are the gallery's own rows, and groups are wanted.
  Forest forest;
  /// One for each row, if the probes are those rows, and some stand for copies that were left out.
  const Multiplicity* multiplicities = nullptr;
  /// Each probe's least row, if that is wanted.
  Index* least_rows = nullptr;
  /// If the probes and rows have been packed, the numbers that they had before.
  const Index* probe_numbers = nullptr;
  const Index* row_numbers = nullptr;
  /// In the place of the table, which then only counts them. Tiles must then come in ascending order.
  PairPlaces places{};

  /// Whether `put` does nothing from this slot on.
  RANKFOLD_HD bool only_counts_from(Index slot) const {
    return slot >= table.capacity && !least_rows && !forest.parents && !multiplicities;
  }
  bool wants_values() const { return table.capacity > 0 || places.next; }
  RANKFOLD_HD Index in_block(Index probe) const { return probe_numbers ? probe_numbers[probe] - first_probe : probe; }

  RANKFOLD_HD void count(Index probe, Index pairs) const {
    if (counts) fetch_add(counts + in_block(probe), pairs);
  }
  /// Returns the first of so many consecutive slots.
  RANKFOLD_HD Index take_slots(Index pairs) const { return fetch_add(table.count, pairs); }
  /// Both, for pairs of one probe.
  RANKFOLD_HD Index reserve(Index probe, Index pairs) const {
    count(probe, pairs);
    return take_slots(pairs);
  }

  RANKFOLD_HD void put(Index slot, Index probe, Index row, double value) const {
    probe = in_block(probe);
    if (row_numbers) row = row_numbers[row];
    if (least_rows) lower_to(least_rows + probe, row);
    if (forest.parents) forest.join(first_probe + probe, row);
    if (multiplicities) {
      const Multiplicity earlier = multiplicities[first_probe + probe], later = multiplicities[row];
      const Index pairs =
          later.first_copy == first_probe + probe ? later.rows * (later.rows + 1) / 2 : earlier.rows * later.rows;
      if (pairs > 1) fetch_add(counts + probe, pairs - 1);
    }
    if (slot >= table.capacity) return;
    table.keys[slot] = probe * rows + row;
    table.values[slot] = value;
  }

  RANKFOLD_HD void place(Index slot, Index probe, Index row, double value) const {
    if (slot < 0 || slot >= places.count) return;
    if (places.values) places.values[slot] = value;
    if (!places.pairs) return;
    places.pairs[slot] = {first_probe + in_block(probe), row_numbers ? row_numbers[row] : row};
  }
};

/// Pairs in ascending order: (count, 2) probes and rows, and their values.
struct SortedPairs {
  const Index* pairs;
  const double* values;
};

/// Sorts the first `count` pairs of the table, which it spoils, of a block of so many probes. The result lies in
/// `scratch`, or in the table.
SortedPairs sort(const Cpu& cpu, const PairCollector& found, Index probes, Index count, Scratch scratch);
SortedPairs sort(const Gpu& gpu, const PairCollector& found, Index probes, Index count, Scratch scratch);
Index sorting_bytes(const Cpu& cpu, Index count);
Index sorting_bytes(const Gpu& gpu, Index count);

/// Makes each of the rows a group of its own.
void clear(const Cpu& cpu, Forest forest, Index rows);
void clear(const Gpu& gpu, Forest forest, Index rows);
/// Joins in `into` all that `from` joins.
void merge(const Cpu& cpu, Forest into, Forest from, Index rows);
void merge(const Gpu& gpu, Forest into, Forest from, Index rows);

}  // namespace rankfold::topk
