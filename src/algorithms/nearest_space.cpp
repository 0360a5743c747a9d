// `--split space`. A region's queries first meet the reference's points in that region and its margin, which settles
// nearly all of them. They then meet any other region that one of them still reaches, nearest first.

#include <algorithm>

#include "algorithms/nearest_course.hpp"

namespace rankfold::algorithms {
namespace {

using nearest::Box;
using tree::Extent;

constexpr double margin_share = 0.25;
// A region with its margin fits in one piece, even if its sample was unlucky.
constexpr double piece_share_of_a_region = 0.625;
// Below the least, a job overdraws its memory instead. The most keeps the wait for a stop short.
constexpr Index least_piece_rows = 1 << 10;
constexpr Index most_piece_rows = 1 << 25;
constexpr Index most_run_rows = 1 << 24;
// Scratch in memory and the work on it each get this share, which leaves room for what they exchange.
constexpr Index memory_parts = 3;

/// The reference, as the regions that queries visit.
template <class T>
class Atlas {
 public:
  /// Each run of the reference is a region, read from where it lies.
  Atlas(const Course<T>& course, const Survey<T>& survey, Index piece_rows) : Atlas(course, nullptr, piece_rows) {
    for (Index run = 0; run < std::ssize(survey.extents); ++run) {
      const Range rows = Range{run * piece_rows, (run + 1) * piece_rows}.within({0, course.reference.count()});
      regions_.push_back({survey.extents[run], {{rows}}});
    }
  }

  Atlas(const Course<T>& course, const SortedCloud<T>& sorted, const tree::RegionMap<T>& map, Index piece_rows)
      : Atlas(course, &sorted, piece_rows) {
    for (int region = 0; region < std::ssize(map.covers); ++region) {
      regions_.push_back({sorted.extent(region), sorted.pieces(region, piece_rows),
                          sorted.has_margins() ? map.covers[region] : Box<T>::empty()});
    }
  }

  static Index bytes(const Course<T>& course, Index piece_rows) {
    const nearest::Footprint target = course.target_footprint(piece_rows);
    return value_bytes(course, piece_rows) + round_up(piece_rows * Index{sizeof(Index)}, device_alignment) +
           target.kept + target.work;
  }

  /// Matches queries that lie within `extent`. If the regions are spread over the ranks, it is collective.
  void match(const nearest::Queries<T>& queries, const Box<T>& extent, std::optional<int> home,
             nearest::Matching<T> matching, Scratch work) {
    std::vector<int> unvisited;
    for (int region = 0; region < std::ssize(regions_) && queries.count > 0; ++region) {
      if (region != home && !regions_[region].extent.is_empty()) unvisited.push_back(region);
    }
    std::ranges::sort(unvisited, {}, [&](int region) {
      const Box<T> box = regions_[region].extent.template box<T>();
      return std::tuple(least_squared(box, extent), squared_length(box.centre() - extent.centre()), region);
    });
    matching.improves = true;
    if (home) {
      visit({*home}, queries, extent, matching, work);
      matching.covered = regions_[*home].cover;
    }
    while (const std::optional<Visit> next = choose(unvisited, queries, matching))
      visit(*next, queries, extent, matching, work);
    if (sorted_ && sorted_->values().is_collective()) {
      while (course_.job.scratch().anywhere(false)) load({});
    }
  }

 private:
  struct Region {
    Extent extent;
    std::vector<Piece> pieces;
    Box<T> cover = Box<T>::empty();
  };

  struct Visit {
    int region;
    /// No query wants a greater squared distance.
    T reach = nearest::infinity<T>;
  };

  Atlas(const Course<T>& course, const SortedCloud<T>* sorted, Index piece_rows) : course_(course), sorted_(sorted) {
    course.job.require_memory(bytes(course, piece_rows), "a region of " + course.reference.source.name());
    memory_ = {course.job.device(), bytes(course, piece_rows)};
    room_ = Scratch(memory_);
    values_ = room_.take<std::byte>(value_bytes(course, piece_rows));
    indices_ = room_.take<Index>(piece_rows);
  }

  static Index value_bytes(const Course<T>& course, Index rows) {
    return std::max(course.reference.stored_bytes(rows),
                    round_up(rows * course.reference.width() * Index{sizeof(T)}, device_alignment));
  }

  /// Drops the regions that no query reaches, and takes the first of the rest.
  std::optional<Visit> choose(std::vector<int>& unvisited, const nearest::Queries<T>& queries,
                              const nearest::Matching<T>& matching) const {
    if (unvisited.empty()) return std::nullopt;
    std::vector<nearest::Prospect<T>> prospects;
    for (const int region : unvisited) {
      const Extent& extent = regions_[region].extent;
      prospects.push_back({extent.box<T>(), extent.least_index() * (course_.direction.mesh ? 2 : 1)});
    }
    Buffer<nearest::Prospect<T>> marked(course_.job.device(), prospects);
    dispatch(course_.job.device(), [&](const auto& on) {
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

  nearest::Rows<T> load(const Piece& piece) {
    const Cloud<T>& reference = course_.reference;
    if (!sorted_) {
      course_.job.read(reference.source, reference.slicing().part(piece.front()), values_);
      return reference.rows(values_, rows_in(piece));
    }
    sorted_->values().read(piece, values_);
    sorted_->indices().read(piece, indices_);
    return reference.sorted_rows(reinterpret_cast<const T*>(values_), rows_in(piece));
  }

  void visit(const Visit& next, const nearest::Queries<T>& queries, const Box<T>& extent, nearest::Matching<T> matching,
             Scratch work) {
    const Region& region = regions_[next.region];
    matching.extent = region.extent.template box<T>();
    for (const Piece& piece : region.pieces) {
      if (sorted_ && sorted_->values().is_collective()) course_.job.scratch().anywhere(true);
      nearest::Rows<T> rows = load(piece);
      rows.window = {extent, next.reach};
      matching.reference =
          sorted_ ? nearest::Numbering{region.extent.least_index(), indices_} : nearest::Numbering{piece.front().begin};
      Scratch building = room_;
      const Scratch kept = carve(building, course_.target_footprint(rows.count).kept);
      course_.search(course_.build(rows, kept, building), queries, matching, work);
    }
  }

  const Course<T>& course_;
  const SortedCloud<T>* sorted_;
  std::vector<Region> regions_;
  Buffer<std::byte> memory_;
  Scratch room_;
  std::byte* values_ = nullptr;
  Index* indices_ = nullptr;
};

template <class T>
class SpaceSplit {
 public:
  using Match = nearest::Match<T>;

  explicit SpaceSplit(const Course<T>& course) : course_(course), job_(course.job) {}

  std::optional<DistanceStatistics> run() {
    ScratchNeeds needs = course_.rules.scratch;
    const Index query_bytes = course_.queries.count() * (course_.queries.sorted_row_bytes() + list_row_bytes());
    const Index reference_bytes = course_.reference.count() * course_.reference.sorted_row_bytes();
    needs.bytes = (query_bytes + reference_bytes + reference_bytes / 3) / job_.ranks();
    needs.memory_share = 1.0 / memory_parts;
    const bool asked = course_.rules.split == Split::space;
    const std::optional<ScratchPlace> place = asked ? job_.scratch().place(needs) : job_.scratch().find_place(needs);
    if (!place) return std::nullopt;

    plan_sizes(job_.free_memory() / (place->in_memory() ? memory_parts : 1));
    const Survey<T> survey(job_, course_.reference, piece_rows_, regions_);
    require_usable(course_.reference.source, survey.found_rows());
    if (!place->in_memory() && !course_.reference.source.is_spread() && survey.is_tiled() &&
        Survey<T>(job_, course_.queries, query_rows_, ceil_div(course_.queries.count() + 1, query_rows_)).is_tiled()) {
      return match_tiles(survey);
    }
    const bool of_points = !course_.direction.mesh;
    return match_regions(tree::map_regions(survey.samples, static_cast<int>(regions_), of_points ? margin_share : 0,
                                           job_.device().threads()),
                         *place);
  }

 private:
  Index list_row_bytes() const { return course_.direction.top * Index{sizeof(Match)}; }

  Index query_piece_bytes(Index rows) const {
    const nearest::Footprint ordered = course_.queries_footprint(rows);
    return rows * course_.queries.sorted_row_bytes() + 2 * device_alignment + ordered.kept +
           std::max(ordered.work, course_.list_bytes(rows) + course_.search_bytes(rows));
  }

  /// As many as fit, but so that every rank gets as many runs.
  Index plan_run_rows(const Cloud<T>& cloud, Index budget, Index row_bytes, Index least) {
    const Index most = std::clamp(budget / row_bytes, least, most_run_rows);
    const Index runs = round_up(ceil_div(cloud.count() + 1, most), job_.ranks());
    return job_.plan(std::max<Index>(ceil_div(cloud.count(), runs), 2));
  }

  void plan_sizes(Index budget) {
    const Index least_lists = std::max<Index>(least_piece_rows / course_.direction.top, 2);
    const auto atlas_bytes = [&](Index rows) { return Atlas<T>::bytes(course_, rows); };
    const auto enough_for = [](const Cloud<T>& cloud) { return std::max<Index>(cloud.count(), 1); };
    piece_rows_ = job_.plan(std::min(rows_within(budget / 2, {least_piece_rows, most_piece_rows}, atlas_bytes),
                                     enough_for(course_.reference)));
    query_rows_ = job_.plan(std::min(
        rows_within(budget / 2, {least_lists, most_piece_rows}, [&](Index rows) { return query_piece_bytes(rows); }),
        enough_for(course_.queries)));
    const auto region_rows = static_cast<Index>(std::ceil(piece_share_of_a_region * static_cast<double>(piece_rows_)));
    regions_ = job_.plan(round_up(ceil_div(enough_for(course_.reference), region_rows), job_.ranks()));
    reference_run_rows_ = plan_run_rows(course_.reference, budget,
                                        SortedCloud<T>::bytes_to_sort_a_row(course_.reference), least_piece_rows);
    // Reporting holds three runs of lists on their way in, one in order, and two as outputs.
    query_run_rows_ =
        plan_run_rows(course_.queries, budget,
                      SortedCloud<T>::bytes_to_sort_a_row(course_.queries) + 6 * list_row_bytes(), least_lists);
  }

  /// Neither cloud is copied.
  DistanceStatistics match_tiles(const Survey<T>& survey) const {
    Atlas<T> atlas(course_, survey, piece_rows_);
    return course_.report_tiles(
        [&](const nearest::Rows<T>& rows, const nearest::Queries<T>& ordered, const nearest::Matching<T>& matching,
            Scratch work) {
          Buffer<Extent> extent(job_.device(), std::vector{Extent::empty()});
          dispatch(job_.device(), [&](const auto& on) { extend(on, rows, 0, extent.data()); });
          course_.clear(matching.matches, rows.count);
          atlas.match(ordered, extent.download().front().box<T>(), std::nullopt, matching, work);
        },
        query_rows_);
  }

  DistanceStatistics match_regions(const tree::RegionMap<T>& map, const ScratchPlace& place) const {
    const SortedCloud<T> queries(job_, course_.queries, map, false, query_run_rows_, place);
    const Index width = list_row_bytes() / Index{sizeof(Index)};
    const std::unique_ptr<ScratchArray> lists = queries.array_beside(DType::int64, width);
    search(queries, map, place, *lists);

    const auto in_order = [&](Range rows, const Tile& tile, Scratch& scratch) {
      const int top = course_.direction.top;
      auto* matches = scratch.take<Match>(rows.size() * top);
      const nearest::Unsorting<T> job{
          tile.input<Match>(0), tile.input<Index>(1), queries.filled(tile.rows.begin), top, rows.begin, matches};
      dispatch(job_.device(), [&](const auto& on) { nearest::unsort(on, job); });
      return matches;
    };
    return course_.report(
        {"writing",
         {0, course_.queries.count()},
         in_order,
         [&](Index rows) { return course_.list_bytes(rows); },
         query_run_rows_,
         {{&lists->source(), queries.by_runs(width)}, {&queries.indices().source(), queries.by_runs(1)}}},
        1);
  }

  /// Leaves each query's list beside it.
  void search(const SortedCloud<T>& queries, const tree::RegionMap<T>& map, const ScratchPlace& place,
              ScratchArray& lists) const {
    const SortedCloud<T> reference(job_, course_.reference, map, !course_.direction.mesh, reference_run_rows_, place);
    Atlas<T> atlas(course_, reference, map, piece_rows_);
    std::vector<std::pair<std::optional<int>, Piece>> tasks;
    for (int region = 0; region < std::ssize(map.covers); ++region) {
      for (Piece& piece : queries.pieces(region, query_rows_)) tasks.emplace_back(region, std::move(piece));
    }
    // Ranks that serve each other must take equally many turns.
    if (lists.is_collective()) tasks.resize(round_up(std::ssize(tasks), job_.ranks()));

    Pass pass{.name = "searching regions", .rows = std::ssize(tasks), .preferred_tile_rows = 1};
    // The tasks write it themselves. As an output it is synced before they are saved as done.
    if (!place.in_memory()) pass.outputs = {{&lists.sink(), by_rows(0)}};
    pass.scratch_bytes = [&](Index) { return query_piece_bytes(query_rows_); };
    pass.compute = [&](const Tile& tile) {
      const auto& [home, piece] = tasks[tile.rows.begin];
      const Index count = rows_in(piece);
      Scratch scratch = tile.scratch;
      T* values = scratch.take<T>(3 * count);
      auto* indices = scratch.take<Index>(count);
      queries.values().read(piece, values);
      if (course_.rules.excludes_self) queries.indices().read(piece, indices);
      const Scratch kept = carve(scratch, course_.queries_footprint(count).kept);
      const nearest::Queries<T> ordered = course_.order(course_.queries.sorted_rows(values, count), kept, scratch);
      auto* matches = scratch.take<Match>(count * course_.direction.top);
      course_.clear(matches, count);
      atlas.match(ordered, queries.extent(home.value_or(0)).template box<T>(), home,
                  course_.matching(matches, {0, indices}), scratch);
      lists.write(piece, matches);
    };
    job_.run(pass);
    lists.seal();
  }

  const Course<T>& course_;
  Job& job_;
  /// The most that are searched at once.
  Index piece_rows_ = 0, query_rows_ = 0;
  Index regions_ = 0;
  Index reference_run_rows_ = 0, query_run_rows_ = 0;
};

}  // namespace

template <class T>
std::optional<DistanceStatistics> split_space(const Course<T>& course) {
  return SpaceSplit<T>(course).run();
}

template std::optional<DistanceStatistics> split_space(const Course<float>&);
template std::optional<DistanceStatistics> split_space(const Course<double>&);

}  // namespace rankfold::algorithms
