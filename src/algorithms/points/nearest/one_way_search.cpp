#include "algorithms/points/nearest/one_way_search.hpp"

#include <algorithm>

namespace rankfold::algorithms {
namespace {

// The more queries are ordered together, the closer each is to the next, and the more of the tree they share.
constexpr Index query_tile_rows = Index{1} << 22;
// With no reading to overlap, tiles can be larger.
constexpr Index resident_query_tile_rows = Index{1} << 24;
// On a GPU, tiles of longer lists have fewer rows. A CPU's always do, since it pays for each new page.
constexpr Index short_list = 16;
}  // namespace

template <class T>
OneWaySearch<T>::OneWaySearch(Job& for_job, const Direction& to_measure, const NearestRules& by_rules)
    : job(for_job),
      direction(to_measure),
      rules(by_rules),
      queries(Cloud<T>{direction.queries, layout_of<T>(direction.queries, false, rules.z_scale, rules.period<T>())}),
      reference(Cloud<T>{direction.reference, layout_of<T>(direction.reference, direction.mesh != nullptr,
                                                           rules.z_scale, rules.period<T>())}),
      greatest_square_(nearest::greatest_square_within(static_cast<T>(rules.max_distance))),
      limits_(rules.within.begin(), rules.within.end()) {
  if (!direction.own_rows.empty()) own_rows_ = {job.device(), direction.own_rows};
  if (direction.signs && direction.signs->solids()) place_solids();
  if (direction.signs && direction.signs->solids_on_gpu()) solids_ = *direction.signs->solids_on_gpu();
  if (!direction.mesh || direction.mesh->faces_are_triangles() || !direction.outputs.indices) return;
  const std::vector<Index> owners = direction.mesh->owners(job);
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
const bool* OneWaySearch<T>::classify(const nearest::Rows<T>& rows, nearest::Queries<T> ordered, bool* inside) const {
  const Device& device = job.device();
  if (solids_) {
    Buffer<std::byte> kept;
    if (!ordered.points && device.is_gpu()) ordered = order(rows, kept);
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
nearest::Footprint OneWaySearch<T>::queries_footprint(Index rows) const {
  return dispatch(job.device(), [&](const auto& on) { return tree::queries_footprint<T>(on, rows); });
}

template <class T>
Index OneWaySearch<T>::search_bytes(Index rows) const {
  return dispatch(job.device(), [&](const auto& on) { return nearest::search_work_bytes<T>(on, rows, direction.top); });
}

template <class T>
nearest::Queries<T> OneWaySearch<T>::order(const nearest::Rows<T>& rows, Buffer<std::byte>& kept) const {
  const nearest::Footprint footprint = queries_footprint(rows.count);
  kept = {job.device(), footprint.kept};
  Buffer<std::byte> work(job.device(), footprint.work);
  return dispatch(job.device(),
                  [&](const auto& on) { return tree::order_queries(on, rows, Scratch(kept), Scratch(work)); });
}

template <class T>
nearest::Matching<T> OneWaySearch<T>::matching(Match* matches, nearest::Numbering of_queries) const {
  const T reach = direction.signs && direction.signs->needs_far_faces() ? nearest::largest_finite<T> : greatest_square_;
  return {{reach,
           {},
           rules.excludes_self,
           of_queries,
           own_rows_.data(),
           static_cast<int>(own_rows_.size()),
           queries.layout.period},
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
Index OneWaySearch<T>::tile_rows(bool holds_lists) const {
  const io::Memory* memory = queries.source.memory();
  const bool resident = job.device().is_gpu() && memory && memory->gpu;
  if (resident && !holds_lists) return resident_query_tile_rows;
  return ceil_div(resident ? resident_query_tile_rows : query_tile_rows,
                  ceil_div(direction.top, job.device().is_gpu() ? short_list : 1));
}

template <class T>
SpatialProblem<T> OneWaySearch<T>::problem() const {
  const auto* built = std::get_if<std::shared_ptr<const Shards<T>>>(&direction.shards);
  return {.queries = queries,
          .references = {&reference},
          .answer_bytes = direction.top * Index{sizeof(Match)},
          .work_bytes = [this](Index rows) { return search_bytes(rows); },
          .task_rows = tile_rows(),
          .scratch = rules.scratch,
          .split = rules.split,
          .kept = direction.kept ? direction.kept->shards(job, reference, direction.signs)
                  : built        ? *built
                                 : nullptr,
          .is_own_reference = direction.is_own_reference};
}

/// The outputs that were asked for, in the order in which `report_for` takes them.
template <class T>
std::vector<PassOutput> OneWaySearch<T>::pass_outputs(const Answers<T>& answers) const {
  const auto slicing = [&](Index width) { return answers.slicing(width); };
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
                            .greatest_square = greatest_square_,
                            .listing = {.columns = queries.layout.columns}};
  const NearestOutputs& outputs = direction.outputs;
  std::size_t next = 0;
  if (outputs.distances) report.listing.distances = tile.output<T>(next++);
  if (outputs.indices) report.listing.indices = tile.output<Index>(next++);
  if (outputs.offsets) report.listing.offsets = tile.output<T>(next++);
  if (outputs.table) report.table = tile.output<T>(next++);
  const bool distances_are_sizes = report.listing.distances && report.top == 1 && !report.of_triangles;
  report.sizes = outputs.sizes         ? tile.output<T>(next++)
                 : distances_are_sizes ? report.listing.distances
                                       : scratch.take<T>(count);
  report.dz_count = scratch.take<T>(count);
  return report;
}

template <class T>
DistanceStatistics OneWaySearch<T>::report(const Answers<T>& answers, nearest::Listing<T>* listing) const {
  const Index places = listing ? 1 : direction.top;
  const Index run = answers.run_rows;
  StatisticsFold statistics(job, std::ssize(limits_));
  Pass pass = answers.pass_over(queries, "measuring");
  pass.outputs = pass_outputs(answers);
  pass.folds = statistics.folds();
  if (listing) pass.preferred_tile_rows = tile_rows(false);
  const Index summing_bytes = DistanceStatistics::work_bytes(std::ssize(limits_));
  const bool has_solids = direction.signs && direction.signs->rule() != Sign::side;
  pass.scratch_bytes = [&](Index runs) {
    return summing_bytes + (has_solids ? round_up(runs * run, device_alignment) : 0) +
           2 * round_up(runs * run * Index{sizeof(T)}, device_alignment) +
           std::max(answers.solving_bytes(runs * run) +
                        round_up(runs * run * places * Index{sizeof(Match)}, device_alignment),
                    answers.scratch_bytes(runs * run));
  };
  pass.compute = [&](const Tile& tile) {
    const Range rows = answers.rows_of(tile);
    Scratch scratch = tile.scratch;
    const Scratch summing = carve(scratch, summing_bytes);
    nearest::Report<T> report = report_for(tile, rows.size(), scratch);
    bool* inside = has_solids ? scratch.take<bool>(rows.size()) : nullptr;
    Scratch after_solving = scratch;
    carve(after_solving, answers.solving_bytes(rows.size()));
    auto* matches = after_solving.take<Match>(rows.size() * places);
    report.is_listed = listing != nullptr;
    if (listing) *listing = report.listing;
    const nearest::Queries<T> ordered = answers.find(rows, tile, matches, scratch);
    report.matches = matches;
    if (inside) report.inside = classify(report.queries, ordered, inside);
    statistics.include(DistanceStatistics::of(job.device(), report, limits_, direction.binned, summing));
  };
  job.run(pass);
  return statistics.value();
}

template class OneWaySearch<float>;
template class OneWaySearch<double>;

}  // namespace rankfold::algorithms
