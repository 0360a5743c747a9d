// Where groups come from.
//
// A prefilter's error grows with the rows' lengths, so it cannot tell apart rows that crowd far from its centre. The
// probes that it has failed are grouped by the crowd that they are in. Labels are groups already.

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

/// The probes that have no anchor are added to `left`.
std::vector<Grouping> group_by_anchor(ProbeBlock& block, const GpuTile& tile, ProbeSet chosen, std::vector<int>& left) {
  int* on_device = tile.memory.prefilter->groups.places;
  find_anchors(block.gpu, Rounds(block, tile, chosen, {}).filtering, inverse_of(tile.order), on_device);
  const std::vector<int> places = block.gpu.fetch(on_device, chosen.count), probes = numbers_of(block.gpu, chosen);
  std::vector<Index> keys;
  for (Index i = 0; i < chosen.count; ++i)
    places[i] < 0 ? left.push_back(probes[i]) : keys.push_back(Index{places[i]} << 32 | probes[i]);
  std::ranges::sort(keys);
  std::vector<Grouping> batches;
  for (Index place = -1; const Index key : keys) {
    if (std::exchange(place, key >> 32) != key >> 32) open_group(batches, tile, tile.order[place]);
    batches.back().add({key & INT32_MAX, (key & INT32_MAX) + 1});
  }
  return batches;
}

/// What a row's codes cost.
constexpr Index quantising_as_pairs = 1000;

/// What a searcher of their own costs so many probes: mostly int8 products, its codes, and its small rounds.
double cost_of_retry(Index members, Index rows, Index dims) {
  return (0.55 * static_cast<double>(members) + 600) * static_cast<double>(rows) +
         4e11 / static_cast<double>(dims + 40);
}

}  // namespace

std::optional<std::vector<int>> filter_in_crowds(ProbeBlock& block, const GpuTile& tile, topk::Precision precision,
                                                 ProbeSet chosen, double most_pairs) {
  const Plan& plan = block.plan;
  const Index rows = tile.stored.count;
  std::vector<int> left;
  const std::vector<Grouping> batches = group_by_anchor(block, tile, chosen, left);
  // A large crowd is better off with codes about its centre, which all its probes share.
  std::vector<std::span<const int>> large;
  bool has_run = false;
  for (const Grouping& batch : batches) {
    LocalFilter filter(block, tile, precision, batch);
    // After int8 codes, any other way would make codes again too.
    const Index marking = round_up(batch.size(), topk::QuantisedCodes::row_multiple) +
                          (precision == topk::Precision::int8 ? 0 : quantising_as_pairs);
    auto cost = static_cast<double>(filter.marks_rows() ? marking * rows : 0);
    const std::size_t large_before = large.size();
    for (Index group = 0; group < batch.size(); ++group) {
      const Index members = std::ssize(batch.members_of(group));
      const double locally = cost_of_group(block, members, filter.marked_rows()[group]);
      const double apart = plan.tuning.prefers_local_centres ? (members > 2 * topk::slab_rows ? 0 : INFINITY)
                                                             : cost_of_retry(members, rows, plan.dims);
      const bool is_large = apart < locally && !plan.retry.centres_on_probes && members > topk::slab_rows;
      cost += is_large ? apart : locally;
      if (!is_large) continue;
      large.push_back(batch.members_of(group));
      filter.skip(group);
    }
    const bool pays = cost < most_pairs * static_cast<double>(batch.members.size()) / static_cast<double>(chosen.count);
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

std::optional<std::vector<int>> filter_in_labels(ProbeBlock& block, const GpuTile& tile, double most_pairs) {
  double cost = 0;
  std::vector<Grouping> batches;
  for (const auto [probes, rows] : tile.vectors.runs) {
    cost += cost_of_group(block, probes.size(), static_cast<double>(rows.size()));
    Grouping& batch = open_group(batches, tile, rows.begin);
    batch.ranges.push_back(rows);
    batch.add(probes);
  }
  if (cost > most_pairs) return {};
  std::vector<int> left;
  for (const Grouping& batch : batches)
    std::ranges::copy(LocalFilter(block, tile, topk::Precision::int8, batch).run(), std::back_inserter(left));
  return left;
}

}  // namespace rankfold::search
