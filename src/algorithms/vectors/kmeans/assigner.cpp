#include "algorithms/vectors/kmeans/assigner.hpp"

#include "algorithms/distributor.hpp"

namespace rankfold::algorithms {

Assigner::Assigner(const Job& job, bool is_cosine, Index dims, const search::Vectors& centroids, Index top)
    : job_(job),
      centroids_(centroids),
      plan_{is_cosine ? search::Measure::cosine : search::Measure::l2, dims, search::most_tile_rows, top} {
  plan_.assigns = search::should_assign(plan_, centroids.rows.size());
}

topk::Footprint Assigner::footprint(Index rows) const {
  search::Plan plan = plan_;
  plan.probes = rows;
  return dispatch(job_.device(), [&](const auto& on) { return search::footprint(on, plan, centroids_.rows.size()); });
}

Index Assigner::bytes(Index rows, Index row_bytes) const {
  const topk::Footprint search = footprint(rows);
  return search.resident_bytes + search.scratch_bytes + topk::Lists::bytes(rows, plan_.top) + rows * row_bytes;
}

Index Assigner::tile_rows(Index most, Index row_bytes) const {
  constexpr Index least_rows = 64, usual_rows = 32768;
  const Index worth = plan_.assigns ? search::most_assigned_probes(job_.device(), plan_.dims) : usual_rows;
  const Index room = job_.free_memory() / 2 + bytes(std::min(least_rows, most), 0) / 2;
  const Index rows =
      largest_that_fits(std::min(most, worth), [&](Index some) { return bytes(some, row_bytes) <= room; });
  // Equal tiles, so that the last is not a few rows that cost a whole search.
  return ceil_div(std::max<Index>(most, 1), ceil_div(std::max<Index>(most, 1), std::max(rows, least_rows)));
}

Assigner::Result Assigner::operator()(const search::Vectors& rows, const search::RowKind* kinds,
                                      bool wants_distances) const {
  const Device& device = job_.device();
  search::Plan plan = plan_;
  plan.probes = rows.rows.size();
  plan.wants_keys = wants_distances;
  Result result{{device, topk::Lists::bytes(plan.probes, plan.top)}};
  result.lists = topk::Lists::in(result.memory.data(), plan.probes, plan.top);
  Buffer<std::byte> scratch(device, footprint(plan.probes).scratch_bytes);
  dispatch(device, [&](const auto& on) {
    topk::clear(on, result.lists);
    search::make_searcher(on, plan, rows)->search(centroids_, {result.lists}, Scratch(scratch));
  });
  take_steps(job_, plan.probes * plan.top, search::FinishAssignments{result.lists, is_cosine(plan.measure), kinds});
  return result;
}

}  // namespace rankfold::algorithms
