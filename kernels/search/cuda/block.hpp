#pragma once

// A block of probes on a GPU, and what every route through a tile does with it.

#include "kernels/search/cuda/memory.hpp"

namespace rankfold::search {

/// On the host.
std::vector<int> numbers_of(const Gpu& gpu, ProbeSet probes);

struct GpuTile {
  const Vectors& vectors;
  const Target& target;
  Scratch scratch;
  TileMemory memory;
  topk::Selection selection;
  Stored stored;
  Shuffle order;
};

class ProbeBlock {
 public:
  ProbeBlock(const Gpu& device, const Plan& wanted, const Vectors& vectors);

  GpuTile open(const Vectors& gallery, const Target& target, Scratch scratch) const;
  /// Returns whether it is a new one.
  bool take_frame(const Vectors& gallery, bool reads_once = false);
  /// The codes of the rows at some places of the tile's order.
  topk::QuantisedCodes quantised_rows(const GpuTile& tile, topk::Precision precision, Range places,
                                      double* factors = nullptr) const;
  void clear_counts() const;
  /// All, but for those that are known to have no pairs.
  ProbeSet open_probes(const GpuTile& tile) const;
  /// Raises the errors that it holds.
  Report checked_report(const GpuTile& tile) const;
  /// Hands keys to the tile's target. `are_squares` as in `take_pairs`.
  void take(const GpuTile& tile, const topk::Offers& offers, bool are_squares = false) const;
  void compute_every_pair(const GpuTile& tile, ProbeSet chosen);
  /// Has another searcher take some probes' matches, in the tile's scratch, unless it would need more. Returns the
  /// pairs that it computed.
  std::optional<Index> retry(const GpuTile& tile, std::span<const int> chosen, Retry how, Index capacity = 0);

  const Gpu& gpu;
  const Plan plan;
  const Vectors probes;
  Buffer<std::byte> memory;
  const Resident resident;
  Stored stored;
  Frame frame;
  PrefilterCounts counts;

 private:
  /// The rows have the keys of the `computed` ones, by `columns` if those are fewer.
  void compute_lines(const GpuTile& tile, ProbeSet chosen, Range rows, ProbeSet computed, const int* columns) const;
};

// These take the matches of the probes that they can, and return the others.

ProbeSet assign_best(ProbeBlock& block, const GpuTile& tile);

// And these take none, and return nothing, if that would cost more than so many nanoseconds.

/// `chosen` are probes that have just failed a prefilter of this precision.
std::optional<std::vector<int>> filter_in_crowds(ProbeBlock& block, const GpuTile& tile, topk::Precision precision,
                                                 ProbeSet chosen, double budget);
std::optional<std::vector<int>> filter_in_labels(ProbeBlock& block, const GpuTile& tile, double budget);

/// Takes none, and returns nothing, unless a sample of the rows has each of a few probes in a crowd, and that beats a
/// prefilter with one centre, which `is_direct` or makes codes.
std::optional<std::vector<int>> filter_in_sampled_crowds(ProbeBlock& block, const GpuTile& tile, bool is_direct);

}  // namespace rankfold::search
