// Where groups come from.
//
// A prefilter's error grows with the rows' lengths, so it cannot tell apart rows that crowd far from its centre. The
// probes that it has failed are grouped by the crowd that they are in. Few probes cannot afford to fail, and look for
// their crowds in a sample first. Labels are groups already.

#include "kernels/search/cuda/costs.hpp"
#include "kernels/search/cuda/local.hpp"

namespace rankfold::search {
namespace {

Shuffle inverse_of(Shuffle order) {
  std::pair<Index, Index> remainders{order.count, order.stride}, factors{0, 1};
  while (remainders.second > 0) {
    const Index quotient = remainders.first / remainders.second;
    for (auto* two : {&remainders, &factors}) *two = {two->second, two->first - quotient * two->second};
  }
  return {order.count, (factors.first + order.count) % order.count};
}

/// Of the batches of groups that a tile has room for.
Grouping& open_group(std::vector<Grouping>& batches, const GpuTile& tile, Index anchor) {
  if (batches.empty() || batches.back().size() == tile.memory.prefilter->groups.most) batches.emplace_back();
  batches.back().open(anchor);
  return batches.back();
}

/// For probes whose prefilter has failed.
std::vector<int> places_of_anchors(ProbeBlock& block, const GpuTile& tile, ProbeSet chosen) {
  int* on_device = tile.memory.prefilter->groups.places;
  find_anchors(block.gpu, Rounds(block, tile, chosen, {}).filtering, inverse_of(tile.order), on_device);
  return block.gpu.fetch(on_device, chosen.count);
}

/// The probes that have no anchor are added to `left`.
std::vector<Grouping> group_by_anchor(const GpuTile& tile, const std::vector<int>& probes,
                                      const std::vector<int>& places, std::vector<int>& left) {
  std::vector<Index> keys;
  for (std::size_t i = 0; i < probes.size(); ++i)
    places[i] < 0 ? left.push_back(probes[i]) : keys.push_back(Index{places[i]} << 32 | probes[i]);
  std::ranges::sort(keys);
  std::vector<Grouping> batches;
  for (Index place = -1; const Index key : keys) {
    if (std::exchange(place, key >> 32) != key >> 32) open_group(batches, tile, tile.order[place]);
    batches.back().add({key & INT32_MAX, (key & INT32_MAX) + 1});
  }
  return batches;
}

/// Up to these readings of the rows, marks by leading dimensions beat any other way.
constexpr double most_readings = 1.5;

}  // namespace

std::optional<std::vector<int>> filter_in_crowds(ProbeBlock& block, const GpuTile& tile, topk::Precision precision,
                                                 ProbeSet chosen, double budget) {
  const Plan& plan = block.plan;
  const Costs costs(block, tile);
  std::vector<int> left;
  std::vector<Grouping> batches =
      group_by_anchor(tile, numbers_of(block.gpu, chosen), places_of_anchors(block, tile, chosen), left);
  // A large crowd is better off with codes about its centre, which all its probes share.
  std::vector<std::span<const int>> large;
  bool has_run = false;
  for (Grouping& batch : batches) {
    // Codes take as long as two readings, so few probes can do without, even if their groups mark all the rows.
    const Index all = std::ssize(batch.members);
    if (is_l2(plan.measure) && batch.size() <= 2 && all <= direct_shape(block.gpu, all, plan.dims).probes)
      batch.near_rows.assign(batch.size(), static_cast<double>(tile.stored.count));
    LocalFilter filter(block, tile, precision, batch);
    double cost = batch.near_rows.empty() ? costs.of_marking(batch.size(), precision) : 0;
    const std::size_t large_before = large.size();
    for (Index group = 0; group < batch.size(); ++group) {
      const Index members = std::ssize(batch.members_of(group));
      const double locally = costs.of_group(members, filter.marked_rows()[group]);
      const double apart =
          plan.tuning.prefers_local_centres ? (members > 2 * topk::slab_rows ? 0 : INFINITY) : costs.of_retry(members);
      const bool is_large = apart < locally && !plan.retry.centres_on_probes && members > topk::slab_rows;
      cost += is_large ? apart : locally;
      if (!is_large) continue;
      large.push_back(batch.members_of(group));
      filter.skip(group);
    }
    const bool pays = cost < budget * static_cast<double>(all) / static_cast<double>(chosen.count);
    if (!pays && !has_run) return {};
    if (!pays) large.resize(large_before);
    has_run = true;
    std::ranges::copy(pays ? filter.run() : batch.members, std::back_inserter(left));
  }
  if (!has_run) return {};
  for (const std::span<const int> crowd : large) {
    if (!block.retry(tile, crowd, {.centres_on_probes = true})) std::ranges::copy(crowd, std::back_inserter(left));
  }
  return left;
}

std::optional<std::vector<int>> filter_in_labels(ProbeBlock& block, const GpuTile& tile, double budget) {
  double cost = 0;
  std::vector<Grouping> batches;
  for (const auto [probes, rows] : tile.vectors.runs) {
    cost += Costs(block, tile).of_group(probes.size(), static_cast<double>(rows.size()));
    Grouping& batch = open_group(batches, tile, rows.begin);
    batch.ranges.push_back(rows);
    batch.add(probes);
  }
  if (cost > budget) return {};
  std::vector<int> left;
  for (const Grouping& batch : batches)
    std::ranges::copy(LocalFilter(block, tile, topk::Precision::int8, batch).run(), std::back_inserter(left));
  return left;
}

std::optional<std::vector<int>> filter_in_sampled_crowds(ProbeBlock& block, const GpuTile& tile, bool is_direct) {
  const Index probes = block.plan.probes;
  Crowd* on_device = tile.memory.prefilter->groups.crowds;
  sample_crowds(block.gpu, {block.frame, block.stored, tile.stored, tile.order, on_device});
  const std::vector<Crowd> crowds = block.gpu.fetch(on_device, probes);
  std::vector<int> places(probes), left;
  std::ranges::transform(crowds, places.begin(), &Crowd::place);
  std::vector<Grouping> batches = group_by_anchor(tile, numbers_of(block.gpu, {probes}), places, left);
  if (!left.empty() || batches.size() > 1) return {};

  Grouping& grouping = batches.front();
  std::vector<double> shares(grouping.size());
  const Costs costs(block, tile);
  double saved = costs.of_prefilter(is_direct) - costs.of_prefilter(true);
  for (Index member = 0; member < probes; ++member) {
    const Crowd crowd = crowds[grouping.members[member]];
    double& share = shares[grouping.group_of[member]];
    share = std::max(share, static_cast<double>(crowd.near) / crowd_sample_rows);
    saved += costs.of_crowd(crowd);
  }
  const double readings = std::reduce(shares.begin(), shares.end()), rows = static_cast<double>(tile.stored.count);
  // A list that its crowd cannot fill would mark all the rows.
  const bool fills_lists = std::ranges::min(shares) * rows >= static_cast<double>(4 * block.plan.top);
  const bool pays = block.plan.tuning.prefers_local_centres || saved > costs.of_marking_near_rows(grouping.size());
  if (readings > most_readings || !fills_lists || !pays) return {};
  for (const double share : shares) grouping.near_rows.push_back(share * rows);
  return LocalFilter(block, tile, topk::Precision::float16, grouping).run();
}

}  // namespace rankfold::search
