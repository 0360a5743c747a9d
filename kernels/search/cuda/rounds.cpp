#include "kernels/search/cuda/rounds.hpp"

namespace rankfold::search {
namespace {

Filtering filtering_of(const ProbeBlock& block, const GpuTile& tile, ProbeSet open, topk::RowBounds probe_bounds,
                       Rounds::Kind kind) {
  const bool is_local = kind != Rounds::Kind::global;
  const PrefilterRoom& room = *tile.memory.prefilter;
  const Resident& resident = block.resident;
  return {block.frame,
          tile.selection,
          tile.target.lists,
          tile.vectors.rows.begin,
          tile.order,
          open,
          probe_bounds,
          is_local ? resident.local_terms : resident.global.terms,
          {resident.pruning_thresholds, resident.counts, room.rows, room.uppers, room.capacity},
          resident.tightened,
          room.likely,
          room.keys,
          kind == Rounds::Kind::local ? Pruning{} : resident.global,
          is_local};
}

}  // namespace

bool has_short_lines(const Plan& plan, const GpuTile& tile) {
  constexpr Index most_rows = 2048, least_probes = 4096;
  return plan.top == 0 && !tile.target.pairs.places.next && plan.probes >= least_probes &&
         tile.stored.count <= round_rows_for(plan, most_rows);
}

Rounds::Rounds(ProbeBlock& block, const GpuTile& tile, ProbeSet open, topk::RowBounds probe_bounds, Kind kind)
    : filtering(filtering_of(block, tile, open, probe_bounds, kind)), block_(block), tile_(tile) {}

Range Rounds::after(Range places, Index most) const {
  if (are_short()) return {0, tile_.stored.count};
  constexpr Index least = topk::QuantisedCodes::row_multiple;
  // With few probes a round costs more than its survivors do. A threshold has small rounds only to find anchors.
  const bool is_brisk =
      block_.plan.top == 0 || (block_.plan.probes <= 512 && filtering.survivors.capacity >= 256 * block_.plan.top);
  const Index first = is_brisk && filtering.survivors.capacity >= 4 * least ? 4 * least : least;
  // About a local centre, few rows survive beyond those that enter a list.
  const bool is_brisker = filtering.is_local && filtering.survivors.capacity >= 1024 * block_.plan.top;
  const Index size = places.end > 0 ? places.end * (!is_brisk ? 3 : is_brisker ? 63 : 15) : first;
  // A short last round would cost more than the survivors that it spares.
  const Index left = tile_.stored.count - places.end;
  return {places.end, places.end + std::min(places.end > 0 && left <= 2 * size ? left : std::min(size, left), most)};
}

/// The rank among the rows seen that the tile's best all but surely do not reach: their number there is binomial.
Index Rounds::rank_after(Range places) const {
  const Index top = block_.plan.top;
  const double expected = static_cast<double>(top * places.end) / static_cast<double>(tile_.stored.count);
  return std::min(top, static_cast<Index>(expected + 5.5 * std::sqrt(expected)) + 6);
}

void Rounds::tighten(Range places, topk::RowBounds bounds, topk::Precision precision, Report* report) const {
  if (are_short()) return;
  search::tighten(block_.gpu, filtering,
                  {places.begin, bounds, rank_after(places), precision, block_.stored, tile_.stored}, report);
}

Report Rounds::finish() const {
  if (are_short()) {
    collect_short_lines(block_.gpu, {filtering, block_.stored, tile_.stored, tile_.target.pairs, block_.resident.failed,
                                     block_.resident.report});
  } else {
    take_survivors();
  }
  const Report report = block_.checked_report(tile_);
  block_.counts.computed += static_cast<Index>(report.survivors);
  return report;
}

void Rounds::take_survivors() const {
  Filtering ordered = filtering;
  topk::Survivors& survivors = ordered.survivors;
  if (tile_.target.pairs.places.next)
    survivors.rows = sort_by_row(block_.gpu, survivors, block_.plan.probes, tile_.stored.count);
  compute_survivors(block_.gpu, ordered, block_.stored, tile_.stored, block_.resident.report);
  confirm(block_.gpu, filtering, block_.resident.failed, block_.resident.report);
  block_.take(tile_, {.scores = filtering.keys,
                      .pitch = survivors.capacity,
                      .count = survivors.capacity,
                      .counts = survivors.counts,
                      .first_row = filtering.first_row,
                      .rows = survivors.rows});
}

}  // namespace rankfold::search
