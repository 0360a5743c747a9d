#include "algorithms/points/nearest/one_way_search.hpp"

#include <algorithm>

namespace rankfold::algorithms {

template <class T>
OneWaySearch<T>::OneWaySearch(Job& for_job, const Direction& to_measure, const NearestRules& by_rules)
    : job(for_job),
      direction(to_measure),
      rules(by_rules),
      queries(Cloud<T>{direction.queries, layout_of<T>(direction.queries, false, rules.z_scale)}),
      reference(
          Cloud<T>{direction.reference, layout_of<T>(direction.reference, direction.mesh != nullptr, rules.z_scale)}),
      greatest_square_(nearest::greatest_square_within(static_cast<T>(rules.max_distance))),
      limits_(rules.within.begin(), rules.within.end()) {
  if (!direction.own_rows.empty()) own_rows_ = {job.device(), direction.own_rows};
  if (direction.signs && direction.signs->solids()) place_solids();
  if (!direction.mesh || direction.mesh->faces_are_triangles() || !direction.outputs.indices) return;
  const std::vector<Index>& owners = direction.mesh->faces().owners;
  job.require_memory(std::ssize(owners) * Index{sizeof(Index)}, "the numbers of the faces");
  faces_ = {job.device(), owners};
}

template <class T>
void OneWaySearch<T>::place_solids() {
  const SolidParts& parts = *direction.signs->solids();
  if (!job.device().is_gpu()) {
    solids_ = parts.view();
  } else if (parts.bytes() > job.free_memory() / 4) {
    return;
  } else if (direction.kept) {
    solids_ = direction.kept->solids(job, parts);
  } else {
    solids_memory_ = {job.device(), parts.bytes()};
    solids_ = parts.upload(job.device(), Scratch(solids_memory_));
  }
}

template <class T>
const bool* OneWaySearch<T>::classify(const nearest::Rows<T>& rows, const nearest::Queries<T>& ordered,
                                      bool* inside) const {
  const Device& device = job.device();
  if (solids_) {
    const nearest::Classification<T> task{*solids_, rows, rules.z_scale, ordered, inside};
    dispatch(device, [&](const auto& on) { nearest::classify(on, task); });
    return inside;
  }
  const std::vector<std::byte> values =
      device.fetch(static_cast<const std::byte*>(rows.values), rows.count * rows.columns * size_of(rows.dtype));
  const auto found = std::make_unique<bool[]>(rows.count);
  nearest::Classification<T> task{direction.signs->solids()->view(), rows, rules.z_scale, {}, found.get()};
  task.queries.values = values.data();
  nearest::classify(Cpu(device.threads()), task);
  device.upload(inside, found.get(), rows.count);
  return inside;
}

template <class T>
nearest::Footprint OneWaySearch<T>::target_footprint(Index rows) const {
  return dispatch(job.device(),
                  [&](const auto& on) { return nearest::target_footprint<T>(on, rows, reference.layout.corners); });
}

template <class T>
nearest::Footprint OneWaySearch<T>::queries_footprint(Index rows) const {
  return dispatch(job.device(), [&](const auto& on) { return tree::queries_footprint<T>(on, rows); });
}

template <class T>
Index OneWaySearch<T>::search_bytes(Index rows) const {
  return dispatch(job.device(), [&](const auto& on) { return nearest::search_work_bytes<T>(on, rows, direction.top); });
}

template <class T>
nearest::Target<T> OneWaySearch<T>::build(const nearest::Rows<T>& rows, Scratch kept, Scratch work) const {
  return dispatch(job.device(), [&](const auto& on) { return nearest::build_target(on, rows, kept, work); });
}

template <class T>
nearest::Queries<T> OneWaySearch<T>::order(const nearest::Rows<T>& rows, Scratch kept, Scratch work) const {
  return dispatch(job.device(), [&](const auto& on) { return tree::order_queries(on, rows, kept, work); });
}

template <class T>
nearest::Matching<T> OneWaySearch<T>::matching(Match* matches, nearest::Numbering of_queries) const {
  const T reach = direction.signs && direction.signs->needs_far_faces() ? nearest::largest_finite<T> : greatest_square_;
  return {{reach, {}, rules.excludes_self, of_queries, own_rows_.data(), static_cast<int>(own_rows_.size())},
          matches,
          direction.top};
}

template <class T>
void OneWaySearch<T>::clear(Match* matches, Index rows) const {
  dispatch(job.device(), [&](const auto& on) { nearest::clear(on, matches, rows * direction.top); });
}

template <class T>
void OneWaySearch<T>::search(const nearest::Target<T>& target, const nearest::Queries<T>& ordered,
                             const nearest::Matching<T>& matching, Scratch work) const {
  dispatch(job.device(), [&](const auto& on) { nearest::search(on, target, ordered, matching, work); });
}

template <class T>
Matched<T> OneWaySearch<T>::match(const nearest::Rows<T>& rows, nearest::Numbering indices, const Finder& find,
                                  Scratch scratch) const {
  const Scratch kept = carve(scratch, queries_footprint(rows.count).kept);
  const nearest::Queries<T> ordered = order(rows, kept, scratch);
  auto* matches = scratch.take<Match>(rows.count * direction.top);  // where the ordering worked
  find(rows, ordered, matching(matches, indices), scratch);
  return {matches, ordered};
}

template <class T>
Index OneWaySearch<T>::matching_bytes(Index rows) const {
  const nearest::Footprint footprint = queries_footprint(rows);
  return footprint.kept + std::max(footprint.work, list_bytes(rows) + search_bytes(rows));
}

template <class T>
DistanceStatistics OneWaySearch<T>::report_tiles(const Finder& find, Index preferred_rows) const {
  const auto matcher = [&](Range rows, const Tile& tile, Scratch& scratch) {
    return match(queries.rows(tile.input(0), rows.size()), {rows.begin}, find, scratch);
  };
  return report({"measuring", {0, queries.count()}, matcher, [&](Index rows) { return matching_bytes(rows); }},
                preferred_rows);
}

/// The outputs that were asked for, in the order in which `report_for` takes them.
template <class T>
std::vector<PassOutput> OneWaySearch<T>::pass_outputs(const Reporting<T>& reporting) const {
  const auto slicing = [&](Index width) { return by_runs_of_rows(reporting.rows, reporting.run_rows, width); };
  const NearestOutputs& outputs = direction.outputs;
  std::vector<PassOutput> wanted{{outputs.distances, slicing(direction.top)},
                                 {outputs.indices, slicing(direction.top)},
                                 {outputs.offsets, slicing(Index{direction.top} * queries.layout.columns)},
                                 {outputs.table, slicing(nearest::Report<T>::table_columns)},
                                 {outputs.sizes, slicing(1)}};
  std::erase_if(wanted, [](const PassOutput& entry) { return !entry.sink; });
  return wanted;
}

template <class T>
nearest::Report<T> OneWaySearch<T>::report_for(const Tile& tile, Index count, Scratch& scratch) const {
  nearest::Report<T> report{.queries = queries.rows(tile.inputs.back(), count),
                            .top = direction.top,
                            .of_triangles = direction.mesh != nullptr,
                            .faces = faces_.data(),
                            .within = limits_.empty() ? 0 : limits_.front(),
                            .greatest_square = greatest_square_};
  const NearestOutputs& outputs = direction.outputs;
  std::size_t next = 0;
  if (outputs.distances) report.distances = tile.output<T>(next++);
  if (outputs.indices) report.indices = tile.output<Index>(next++);
  if (outputs.offsets) report.offsets = tile.output<T>(next++);
  if (outputs.table) report.table = tile.output<T>(next++);
  const bool distances_are_sizes = report.distances && report.top == 1 && !report.of_triangles;
  report.sizes = outputs.sizes         ? tile.output<T>(next++)
                 : distances_are_sizes ? report.distances
                                       : scratch.take<T>(count);
  report.dz_count = scratch.take<T>(count);
  return report;
}

template <class T>
DistanceStatistics OneWaySearch<T>::report(const Reporting<T>& reporting, Index preferred_rows) const {
  const Range all = reporting.rows;
  const Index run = reporting.run_rows;
  StatisticsFold statistics(job, std::ssize(limits_));
  Pass pass{.name = reporting.name, .rows = ceil_div(all.size(), run), .inputs = reporting.inputs};
  pass.preferred_tile_rows = preferred_rows;
  pass.inputs.push_back({&queries.source, queries.slicing(all.begin, run)});
  pass.outputs = pass_outputs(reporting);
  pass.folds = statistics.folds();
  const Index summing_bytes = DistanceStatistics::work_bytes(std::ssize(limits_));
  const bool has_solids = direction.signs && direction.signs->solids();
  pass.scratch_bytes = [&](Index runs) {
    return summing_bytes + (has_solids ? round_up(runs * run, device_alignment) : 0) +
           2 * round_up(runs * run * Index{sizeof(T)}, device_alignment) + reporting.matcher_bytes(runs * run);
  };
  pass.compute = [&](const Tile& tile) {
    const Range rows = Range{all.begin + tile.rows.begin * run, all.begin + tile.rows.end * run}.within(all);
    Scratch scratch = tile.scratch;
    const Scratch summing = carve(scratch, summing_bytes);
    nearest::Report<T> report = report_for(tile, rows.size(), scratch);
    bool* inside = has_solids ? scratch.take<bool>(rows.size()) : nullptr;
    const Matched<T> matched = reporting.matcher(rows, tile, scratch);
    report.matches = matched.matches;
    if (inside) report.inside = classify(report.queries, matched.ordered, inside);
    statistics.include(DistanceStatistics::of(job.device(), report, limits_, direction.binned, summing));
  };
  job.run(pass);
  return statistics.value();
}

template class OneWaySearch<float>;
template class OneWaySearch<double>;

}  // namespace rankfold::algorithms
