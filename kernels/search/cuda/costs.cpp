#include "kernels/search/cuda/costs.hpp"

namespace rankfold::search {
namespace {

/// What something takes for a row or a pair, and more for each of its dimensions.
struct Cost {
  double fixed, per_dim;

  double operator()(double dims) const { return fixed + dims * per_dim; }
};

constexpr Cost matrix_product{4e-3, 4.8e-5}, plain_product{4e-3, 8e-5}, difference{4e-3, 1.6e-4},
    byte_product{4e-3, 6e-6};
constexpr Cost bounding{1.16e-4, 2.9e-6};
/// For float32 rows.
constexpr Cost reading{0, 2e-3}, quantising{0.15, 2.4e-3}, visiting{0.17, 1.6e-3}, computing{0.3, 8e-4};
constexpr Cost hashing{0.1, 2e-3}, assigning{0.3, 3.5e-3}, assigning_long_rows{0.3, 8e-3};
constexpr Cost visiting_for_group{0.093, 9.3e-4}, quantising_again{0.116, 2.9e-3};
constexpr double marking_a_row = 0.05, marking_for_group = 0.01;
/// For a tightness of 1, in one dimension.
constexpr double slack_in_deviations = 8e-4;
/// A group's turn costs as much as so many more rows.
constexpr double turn_as_rows = 96;
/// A retry mostly takes int8 products, and its codes cost as much as so many more probes.
constexpr double int8_share = 0.55, retry_as_probes = 1090;
/// A longer row is read several times for its codes.
constexpr double longest_held_row = 1024;
/// For each probe.
constexpr double first_round = 12, sorting_by_row = 10, selecting = 1, selecting_a_place = 0.03, selecting_a_key = 3e-3;
constexpr double survivors_of_threshold = 3;
/// What the host adds.
constexpr double starting_prefilter = 2.5e5, starting_to_assign = 1e5, starting_to_hash = 5e4, starting_retry = 1.16e6;
constexpr double starting_groups = 1e5;

/// The others have a few float64 units at most.
bool is_for_data_centres(const GpuInfo& card) {
  return card.compute_capability % 10 == 0 && card.compute_capability <= 100;
}

}  // namespace

Costs::Costs(const ProbeBlock& block, const GpuTile& tile)
    : block_(block),
      tile_(tile),
      rows_(static_cast<double>(tile.stored.count)),
      dims_(static_cast<double>(block.plan.dims)),
      top_(static_cast<double>(block.plan.top)),
      width_(static_cast<double>(size_of(tile.stored.dtype)) / sizeof(float)),
      multiplies_matrices_(multiplies_matrices(block.gpu, block.plan.measure, block.stored, tile.stored)) {}

bool Costs::are_few(Index probes) const {
  return probes <= (multiplies_matrices_ && dims_ > 16 ? 1 : 2) * probes_at_once;
}

double Costs::of_sums(Index probes) const {
  if (multiplies_bytes(block_.stored, tile_.stored))
    return static_cast<double>(round_up(tile_.stored.count, topk::slab_rows) * round_up(probes, topk::slab_rows)) *
           byte_product(dims_);
  Cost pair = multiplies_matrices_ ? matrix_product : is_l2(block_.plan.measure) ? difference : plain_product;
  if (!is_for_data_centres(block_.gpu.info())) pair.per_dim *= 16;
  const auto lines = static_cast<double>(round_up(probes, dense_block_probes / 2));
  return static_cast<double>(round_up(tile_.stored.count, dense_block_rows)) *
         std::max(lines * pair(dims_), reading(dims_));
}

double Costs::of_every_pair(Index probes) const {
  return of_sums(probes) +
         static_cast<double>(probes) * (selecting + rows_ * selecting_a_key + top_ * selecting_a_place);
}

double Costs::of_prefilter(bool is_direct) const {
  const auto probes = static_cast<double>(block_.plan.probes);
  // Half of the time is for a row's bytes.
  const double length = dims_ * (1 + width_) / 2, codes = quantising(length * (dims_ > longest_held_row ? 1.4 : 1));
  const double row = tile_.vectors.kept ? 0 : is_direct ? visiting(length) : codes;
  const double lines =
      is_direct ? probes : static_cast<double>(round_up(block_.plan.probes, topk::QuantisedCodes::row_multiple));
  return starting_prefilter + probes * (codes + of_survivors()) + rows_ * (row + lines * bounding(dims_));
}

double Costs::of_survivors() const {
  const double one = computing(dims_ * std::max(width_, 0.65));
  if (top_ > 0) return first_round + top_ * one;
  return survivors_of_threshold * one + (tile_.target.pairs.places.next ? sorting_by_row : 0);
}

double Costs::of_assigning() const {
  const Cost probe = dims_ > longest_held_row ? assigning_long_rows : assigning;
  return starting_to_assign + static_cast<double>(block_.plan.probes) * (probe(dims_) + rows_ * bounding(dims_));
}

double Costs::of_bounding(Index probes) const { return static_cast<double>(probes) * rows_ * bounding(dims_); }

double Costs::of_group(Index members, double rows) const {
  const Index visits = ceil_div(members, direct_shape(block_.gpu, members, block_.plan.dims).probes);
  return static_cast<double>(visits) * (rows + turn_as_rows) * visiting_for_group(dims_);
}

double Costs::of_marking(Index groups, topk::Precision precision) const {
  // After int8 codes, any other way would make codes again too.
  return of_bounding(round_up(groups, topk::QuantisedCodes::row_multiple)) +
         (precision == topk::Precision::int8 ? 0 : rows_ * quantising_again(dims_));
}

double Costs::of_marking_near_rows(Index groups) const {
  return starting_groups + rows_ * (marking_a_row + static_cast<double>(groups) * marking_for_group);
}

// A crowd's squared distances are about normal, and the slack lets through so many deviations more.
double Costs::of_crowd(Crowd crowd) const {
  const double rows = rows_ * crowd.size / crowd_sample_rows, top = std::max(top_, 1.0);
  const double last = std::sqrt(2 * std::log(std::max(rows / top, 1.0)));
  const double more = std::min(slack_in_deviations * crowd.tightness * std::sqrt(dims_), last);
  const double survivors = top * std::exp(more * (last - more / 2));
  // Early rounds have lower pruning thresholds.
  return 4 * survivors > static_cast<double>(tile_.memory.prefilter->capacity) ? INFINITY
                                                                               : survivors * computing(dims_);
}

double Costs::of_retry(Index probes) const {
  return starting_retry + int8_share * (static_cast<double>(probes) + retry_as_probes) * of_bounding(1);
}

bool Costs::copies_are_worth_seeking(Index probes) const {
  // Only sparse rows are likely to have many.
  return of_sums(probes) > (starting_to_hash + rows_ * hashing(dims_)) * (block_.frame.is_sparse ? 2 : 40);
}

}  // namespace rankfold::search
