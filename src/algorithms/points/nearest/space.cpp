// `--split space`. A region's queries first meet the reference's points in that region and its halo, which settles
// nearly all of them. They then meet any other region that one of them still reaches, nearest first.

#include <algorithm>

#include "algorithms/points/nearest/one_way_search.hpp"

namespace rankfold::algorithms {
namespace {

using nearest::Box;

constexpr double halo_share = 0.25;
// Reporting holds three runs of lists on their way in, one in order, and two as outputs.
constexpr Index lists_in_a_report = 6;

template <class T>
class SpaceSplit {
 public:
  using Match = nearest::Match<T>;

  explicit SpaceSplit(const OneWaySearch<T>& one_way)
      : one_way_(one_way), job_(one_way.job), queries_(one_way.queries), reference_(one_way.reference) {}

  std::optional<DistanceStatistics> run() {
    ScratchNeeds needs = one_way_.rules.scratch;
    const Index query_bytes = queries_.count() * (queries_.sorted_row_bytes() + list_row_bytes());
    const Index reference_bytes = reference_.count() * reference_.sorted_row_bytes();
    needs.bytes = (query_bytes + reference_bytes + reference_bytes / 3) / job_.ranks();
    needs.memory_share = 1.0 / memory_parts;
    const bool asked = one_way_.rules.split == Split::space;
    const std::optional<ScratchPlace> place = asked ? job_.scratch().place(needs) : job_.scratch().find_place(needs);
    if (!place) return std::nullopt;

    plan_sizes(job_.free_memory() / (place->in_memory() ? memory_parts : 1));
    const Survey<T> survey(job_, reference_, piece_rows_, regions_);
    require_usable(reference_.source, survey.found_rows());
    if (!place->in_memory() && !reference_.source.is_distributed() && survey.is_tiled() &&
        is_tiled(job_, queries_, query_rows_)) {
      return match_tiles(survey);
    }
    const tree::Halo halo{.share = one_way_.direction.mesh ? 0 : halo_share};
    return match_regions(tree::map_regions(survey.samples, static_cast<int>(regions_), halo, job_.device().threads()),
                         *place);
  }

 private:
  struct Visit {
    int region;
    /// No query wants a greater squared distance.
    T reach = nearest::infinity<T>;
  };

  Index list_row_bytes() const { return one_way_.direction.top * Index{sizeof(Match)}; }

  void plan_sizes(Index budget) {
    piece_rows_ = PartitionedBvh<T>::plan_piece_rows(job_, reference_, budget / 2);
    const auto bytes = [&](Index rows) {
      return SortedQueries<T>::task_bytes(queries_, rows) + one_way_.matching_bytes(rows);
    };
    const Index least = std::max<Index>(least_piece_rows / one_way_.direction.top, 2);
    query_rows_ =
        job_.plan(std::clamp<Index>(queries_.count(), 1, rows_within(budget / 2, {least, most_piece_rows}, bytes)));
    regions_ = plan_regions(job_, reference_.count(), piece_rows_);
    reference_run_rows_ = plan_run_rows(job_, reference_, budget);
    query_run_rows_ = plan_run_rows(job_, queries_, budget, lists_in_a_report * list_row_bytes());
  }

  /// Drops the regions that no query reaches, and takes the first of the rest.
  std::optional<Visit> choose(const PartitionedBvh<T>& bvh, std::vector<int>& unvisited,
                              const nearest::Queries<T>& queries, const nearest::Matching<T>& matching) const {
    if (unvisited.empty()) return std::nullopt;
    std::vector<nearest::Prospect<T>> prospects;
    for (const int region : unvisited) {
      const tree::Extent& extent = bvh.regions()[region].extent;
      prospects.push_back({extent.box<T>(), extent.least_index() * (one_way_.direction.mesh ? 2 : 1)});
    }
    Buffer<nearest::Prospect<T>> marked(job_.device(), prospects);
    dispatch(job_.device(), [&](const auto& on) {
      nearest::mark_wanted(on, queries, matching, marked.data(), static_cast<int>(marked.size()));
    });
    prospects = marked.download();
    std::optional<Visit> first;
    std::vector<int> later;
    for (std::size_t i = 0; i < prospects.size(); ++i) {
      if (!prospects[i].is_wanted()) continue;
      if (first) later.push_back(unvisited[i]);
      if (!first) first = {unvisited[i], prospects[i].reach()};
    }
    unvisited = std::move(later);
    return first;
  }

  /// For queries that lie within `extent`.
  void match(PartitionedBvh<T>& bvh, const nearest::Queries<T>& queries, const Box<T>& extent, std::optional<int> home,
             nearest::Matching<T> matching, Scratch work) const {
    const auto box_of = [&](int region) { return bvh.regions()[region].extent.template box<T>(); };
    std::vector<int> unvisited;
    for (int region = 0; region < std::ssize(bvh.regions()) && queries.count > 0; ++region) {
      if (region != home && !bvh.regions()[region].extent.is_empty()) unvisited.push_back(region);
    }
    std::ranges::sort(unvisited, {}, [&](int region) {
      const Box<T> box = box_of(region);
      return std::tuple(least_squared(box, extent), squared_length(box.centre() - extent.centre()), region);
    });
    const auto visit = [&](const Visit& next) {
      matching.extent = box_of(next.region);
      bvh.visit(next.region, {extent, next.reach},
                [&](const nearest::Target<T>& target, const nearest::Numbering& rows) {
                  matching.reference = rows;
                  one_way_.search(target, queries, matching, work);
                });
    };
    matching.improves = true;
    if (home) {
      visit({*home});
      matching.covered = bvh.regions()[*home].cover;
    }
    while (const std::optional<Visit> next = choose(bvh, unvisited, queries, matching)) visit(*next);
    bvh.serve_others();
  }

  /// Neither cloud is copied.
  DistanceStatistics match_tiles(const Survey<T>& survey) const {
    PartitionedBvh<T> bvh(job_, reference_, survey, piece_rows_);
    const auto find = [&](const nearest::Rows<T>& rows, const auto& ordered, const auto& matching, Scratch work) {
      one_way_.clear(matching.matches, rows.count);
      match(bvh, ordered, box_around(job_.device(), rows), std::nullopt, matching, work);
    };
    return one_way_.report_tiles(find, query_rows_);
  }

  void search(SortedQueries<T>& queries, const tree::RegionMap<T>& map, const ScratchPlace& place) const {
    const SortedCloud<T> reference(job_, reference_, map, !one_way_.direction.mesh, reference_run_rows_, place);
    PartitionedBvh<T> bvh(job_, reference_, reference, map, piece_rows_);
    queries.answer_all(
        query_rows_, one_way_.matching_bytes(query_rows_), [&](const typename SortedQueries<T>::Task& task) {
          const auto find = [&](const nearest::Rows<T>& rows, const auto& ordered, const auto& matching, Scratch work) {
            one_way_.clear(matching.matches, rows.count);
            match(bvh, ordered, task.extent, task.home, matching, work);
          };
          return one_way_.match(task.rows, {0, task.indices}, find, task.scratch).matches;
        });
  }

  DistanceStatistics match_regions(const tree::RegionMap<T>& map, const ScratchPlace& place) const {
    SortedQueries<T> queries(job_, queries_, map, query_run_rows_, list_row_bytes(), place);
    search(queries, map, place);
    const auto in_order = [&](Range rows, const Tile& tile, Scratch& scratch) {
      auto* matches = scratch.take<Match>(rows.size() * one_way_.direction.top);
      queries.unsort(tile, matches);
      return Matched<T>{matches};
    };
    const auto bytes = [&](Index rows) { return one_way_.list_bytes(rows); };
    return one_way_.report({"writing", {0, queries_.count()}, in_order, bytes, query_run_rows_, queries.inputs()}, 1);
  }

  const OneWaySearch<T>& one_way_;
  Job& job_;
  const Cloud<T>& queries_;
  const Cloud<T>& reference_;
  /// The most that are searched at once.
  Index piece_rows_ = 0, query_rows_ = 0;
  Index regions_ = 0;
  Index reference_run_rows_ = 0, query_run_rows_ = 0;
};

}  // namespace

template <class T>
std::optional<DistanceStatistics> split_space(const OneWaySearch<T>& one_way) {
  return SpaceSplit<T>(one_way).run();
}

template std::optional<DistanceStatistics> split_space(const OneWaySearch<float>&);
template std::optional<DistanceStatistics> split_space(const OneWaySearch<double>&);

}  // namespace rankfold::algorithms
