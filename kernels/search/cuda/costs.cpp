#include "kernels/search/cuda/costs.hpp"

namespace rankfold::search {

Costs::Costs(const ProbeBlock& block, const GpuTile& tile)
    : block_(block),
      tile_(tile),
      rows_(static_cast<double>(tile.stored.count)),
      dims_(static_cast<double>(block.plan.dims)),
      top_(static_cast<double>(block.plan.top)),
      value_bytes_(static_cast<double>(size_of(tile.stored.dtype))),
      multiplies_matrices_(multiplies_matrices(block.gpu, block.plan.measure, block.stored, tile.stored)),
      slowness_(block.gpu.info().compute_capability % 10 == 0 && block.gpu.info().compute_capability <= 100 ? 1 : 16) {}

bool Costs::are_few(Index probes) const {
  return probes <= (multiplies_matrices_ && dims_ > 16 ? 1 : 2) * probes_at_once;
}

double Costs::of_sums(Index probes) const {
  const double per_term = multiplies_matrices_ ? 4.8e-5 : is_l2(block_.plan.measure) ? 1.6e-4 : 8e-5;
  const double lines = static_cast<double>(round_up(probes, 32));
  const double rows = static_cast<double>(round_up(tile_.stored.count, dense_block_rows));
  return rows * dims_ * std::max(lines * per_term * slowness_, 2e-3) + lines * rows * 4e-3;
}

double Costs::of_every_pair(Index probes) const {
  return of_sums(probes) + static_cast<double>(probes) * (rows_ * 3e-3 + 1 + top_ * 0.03);
}

double Costs::of_prefilter(bool is_direct) const {
  const auto probes = static_cast<double>(block_.plan.probes);
  const double quantising = 0.15 + dims_ * (1.2e-3 + 3e-4 * value_bytes_) * (dims_ > 1024 ? 1.4 : 1);
  const double reading = tile_.vectors.kept ? 0 : is_direct ? 0.17 + dims_ * (8e-4 + 2e-4 * value_bytes_) : quantising;
  const double lines = is_direct ? probes : static_cast<double>(round_up(block_.plan.probes, 256));
  return 2.5e5 + probes * (quantising + of_a_line()) + rows_ * (reading + lines * of_bounding_a_pair());
}

/// What a probe's survivors take. A threshold has a few, unless its pairs have been counted.
double Costs::of_a_line() const {
  const double survivor = 0.3 + dims_ * 2e-4 * std::max(value_bytes_, 2.6);
  if (top_ > 0) return 12 + top_ * survivor;
  const topk::PairPlaces& places = tile_.target.pairs.places;
  return places.next ? 10 + 3 * survivor : 3 * survivor;
}

double Costs::of_assigning() const {
  return 1e5 + static_cast<double>(block_.plan.probes) *
                   (0.3 + dims_ * (dims_ > 1024 ? 8e-3 : 3.5e-3) + rows_ * of_bounding_a_pair());
}

double Costs::of_bounding_a_pair() const { return (dims_ + 40) * 2.9e-6; }

bool Costs::copies_are_worth_seeking(Index probes) const {
  const double seeking = 5e4 + rows_ * (0.1 + dims_ * 2e-3);
  return of_sums(probes) > seeking * (block_.frame.is_sparse ? 2 : 40);
}

}  // namespace rankfold::search
