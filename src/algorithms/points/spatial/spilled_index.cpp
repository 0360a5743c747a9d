// The index for clouds that the ranks' memory cannot hold. All are sorted into regions in scratch space. Each rank then
// takes some regions' queries, and loads the trees that they need. A last pass puts the answers back in order.

#include <numeric>

#include "algorithms/points/clouds.hpp"
#include "algorithms/points/spatial/index.hpp"

namespace rankfold::algorithms {
namespace {

// Where there is no radius, a halo of this share of its region settles nearly all queries.
constexpr double halo_share = 0.25;
// A halo adds about a quarter, and a region's sample may be unlucky.
constexpr double piece_share_of_a_region = 0.625;
// Reporting holds three runs of answers on their way in, one in order, and two of each output.
constexpr Index answers_in_a_report = 8;
constexpr Index most_run_rows = 1 << 24;
constexpr Index least_run_bytes = 128 * kibibyte;

/// Checkpoints hold these plans, in this order.
struct Sizes {
  /// The most that are searched at once.
  Index piece_rows, task_rows;
  Index regions;
  /// Of the references, and then of the queries.
  std::vector<Index> run_rows;

  template <class T>
  Sizes(Job& job, const SpatialProblem<T>& problem, Index budget) {
    const Cloud<T>& largest = *std::ranges::max(problem.references, {}, &Cloud<T>::count);
    piece_rows =
        job.plan(PartitionedBvh<T>::most_piece_rows_within(job, largest, budget / 2 / std::ssize(problem.references)));
    const auto bytes = [&](Index rows) {
      return rows * (problem.queries.sorted_row_bytes() + problem.answer_bytes) +
             task_bytes(job.device(), problem, rows);
    };
    const Range choices{least_task_rows(problem.answer_bytes), most_piece_rows};
    task_rows = job.plan(std::clamp<Index>(problem.queries.count(), 1,
                                           rows_within(budget / (problem.reach.has_lists ? 4 : 2), choices, bytes)));
    const auto region_rows = static_cast<Index>(std::ceil(piece_share_of_a_region * static_cast<double>(piece_rows)));
    regions = job.plan(round_up(ceil_div(std::max<Index>(largest.count(), 1), region_rows), job.ranks()));
    for (const Cloud<T>* cloud : problem.references) plan_runs(job, *cloud, budget, 0);
    plan_runs(job, problem.queries, budget, answers_in_a_report * problem.answer_bytes);
  }

  template <class T>
  void plan_runs(Job& job, const Cloud<T>& cloud, Index budget, Index more_row_bytes) {
    const Index row_bytes = SortedCloud<T>::bytes_to_sort_a_row(cloud) + more_row_bytes;
    const Index most = std::clamp<Index>(std::max(budget, least_run_bytes) / row_bytes, 1, most_run_rows);
    // Every rank gets as many.
    const Index runs = round_up(ceil_div(cloud.count() + 1, most), job.ranks());
    run_rows.push_back(job.plan(std::max<Index>(ceil_div(cloud.count(), runs), 2)));
  }
};

template <class T>
class SpilledIndex final : public SpatialIndex<T> {
 public:
  SpilledIndex(Job& job, const SpatialProblem<T>& problem, const Sizes& sizes, const tree::RegionMap<T>& map,
               const ScratchPlace& place)
      : SpatialIndex<T>(job, problem),
        place_(place),
        run_rows_(sizes.run_rows.back()),
        task_rows_(sizes.task_rows),
        queries_(job, problem.queries, map, false, run_rows_, place),
        answers_(queries_.array_beside(DType::int64, answer_words())) {
    for (std::size_t i = 0; i < problem.references.size(); ++i) {
      const Cloud<T>& cloud = *problem.references[i];
      references_.emplace_back(job, cloud, map, cloud.layout.corners == 1, sizes.run_rows[i], place);
    }
    for (std::size_t i = 0; i < references_.size(); ++i)
      trees_.emplace_back(job, *problem.references[i], references_[i], map, sizes.piece_rows);
    for (int region = 0; region < std::ssize(map.covers); ++region) {
      for (Piece& piece : queries_.pieces(region, task_rows_)) tasks_.push_back({region, std::move(piece)});
    }
  }

  Answers<T> answers(const Solver<T>& solver) override {
    Pass pass = pass_over_tasks("searching regions", {answers_.get()});
    pass.scratch_bytes = [&](Index) {
      return loaded_bytes() + round_up(task_rows_ * problem_.answer_bytes, device_alignment) +
             this->task_bytes(task_rows_);
    };
    pass.compute = [&](const Tile& tile) {
      Scratch scratch = tile.scratch;
      const Task<T> task = load(tasks_[tile.rows.begin], scratch);
      auto* answers = scratch.take<std::byte>(task.rows.count * problem_.answer_bytes);
      solver(this->prepared(task, answers, scratch));
      answers_->write(tasks_[tile.rows.begin].rows, answers);
    };
    job_.run(pass);
    answers_->seal();
    if (!problem_.reach.has_lists) drop_references();

    const auto find = [this](Range, const Tile& tile, void* answers, Scratch) {
      const tree::Unsorting unsorting{tile.input<std::byte>(0),         tile.input<Index>(1),
                                      queries_.filled(tile.rows.begin), answer_words(),
                                      tile.rows.begin * run_rows_,      static_cast<std::byte*>(answers)};
      dispatch(job_.device(), [&](const auto& on) { tree::unsort(on, unsorting); });
      return tree::Queries<T>{};
    };
    const std::vector<PassInput> inputs{{&answers_->source(), queries_.by_runs(answer_words())},
                                        {&queries_.indices().source(), queries_.by_runs(1)}};
    return {.rows = {0, problem_.queries.count()},
            .find = find,
            .pass = {.name = problem_.reach.has_lists ? "" : "writing", .inputs = inputs, .preferred_tile_rows = 1},
            .run_rows = run_rows_};
  }

  Lists<T> lists(const Lister<T>& lister) override {
    store_lists(lister, add_up_tasks());
    drop_references();
    const auto find = [this, &lister](Range rows, const auto& place, auto columns) {
      fetch_lists(lister, rows, place, columns);
    };
    // A tile's lists are held once more as they are read.
    return {find, run_rows_, {.reserved_bytes = job_.free_memory() / 2}};
  }

 private:
  using SpatialIndex<T>::job_;
  using SpatialIndex<T>::problem_;
  using SpatialIndex<T>::trees_;
  using List = tree::PlaceLists::List;

  struct StoredTask {
    int region;
    Piece rows;
  };

  Index answer_words() const { return problem_.answer_bytes / Index{sizeof(Index)}; }
  Index loaded_bytes() const { return task_rows_ * problem_.queries.sorted_row_bytes() + 3 * device_alignment; }
  Range rows_of_run(Index run) const {
    return Range{run * run_rows_, (run + 1) * run_rows_}.within({0, problem_.queries.count()});
  }

  void drop_references() {
    trees_.clear();
    references_.clear();
  }

  /// The tasks write the arrays themselves. As outputs those are synced before the tasks are saved as done.
  Pass pass_over_tasks(const char* name, const std::vector<SpillArray*>& written) const {
    Pass pass{.name = name, .rows = std::ssize(tasks_), .preferred_tile_rows = 1, .work_per_row = 0};
    for (SpillArray* array : written) {
      if (!array->source().memory()) pass.outputs.push_back({&array->sink(), by_rows(0)});
    }
    return pass;
  }

  Task<T> load(const StoredTask& stored, Scratch& scratch) const {
    const Index count = rows_in(stored.rows);
    T* values = scratch.take<T>(3 * count);
    auto* indices = scratch.take<Index>(count);
    queries_.values().read(stored.rows, values);
    queries_.indices().read(stored.rows, indices);
    return {problem_.queries.sorted_rows(values, count),
            {0, indices},
            stored.region,
            queries_.extent(stored.region).template box<T>()};
  }

  std::vector<Index> read_numbers(SpillArray& array, const Piece& rows) const {
    Buffer<Index> numbers(job_.device(), rows_in(rows));
    array.read(rows, numbers.data());
    return numbers.download();
  }

  /// Where each task's lists start among all, and where the last ends.
  std::vector<Index> add_up_tasks() const {
    auto totals = Buffer<Index>::zeros(job_.device(), std::ssize(tasks_) + 1);
    Pass pass = pass_over_tasks("adding up regions", {});
    pass.folds = {{totals, comm::Reduction::sum}};
    pass.compute = [&](const Tile& tile) {
      const std::vector<Index> lengths = read_numbers(*answers_, tasks_[tile.rows.begin].rows);
      const Index total = std::reduce(lengths.begin(), lengths.end());
      job_.device().upload(totals.data() + tile.rows.end, &total, sizeof total);
    };
    job_.run(pass);
    std::vector<Index> starts = totals.download();
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    return starts;
  }

  void store_lists(const Lister<T>& lister, const std::vector<Index>& task_starts) {
    starts_ = queries_.array_beside(DType::int64, 1);
    std::vector<SpillArray*> written{starts_.get()};
    for (const Index bytes : lister.entry_bytes)
      written.push_back(
          entries_.emplace_back(job_.scratch().array(place_, DType::uint8, {task_starts.back(), bytes})).get());
    const Index most_entries = std::max(
        job_.free_memory() / 4 / std::reduce(lister.entry_bytes.begin(), lister.entry_bytes.end()), least_piece_rows);

    Pass pass = pass_over_tasks("listing regions", written);
    pass.scratch_bytes = [&](Index) { return loaded_bytes(); };
    pass.compute = [&](const Tile& tile) {
      const StoredTask& stored = tasks_[tile.rows.begin];
      Scratch scratch = tile.scratch;
      const Task<T> whole = load(stored, scratch);
      const std::vector<Index> lengths = read_numbers(*answers_, stored.rows);
      std::vector<Index> starts{task_starts[tile.rows.begin]};
      for (const Index length : lengths) starts.push_back(starts.back() + length);
      starts_->write(stored.rows, Buffer<Index>(job_.device(), starts).data());
      for (Index first = 0, end = 0; first < whole.rows.count; first = end) {
        end = std::max<Index>(std::ranges::upper_bound(starts, starts[first] + most_entries) - starts.begin() - 1,
                              first + 1);
        Task<T> part = whole;
        part.rows = problem_.queries.sorted_rows(static_cast<const T*>(whole.rows.values) + 3 * first, end - first);
        part.indices.listed += first;
        const auto packed = this->list_packed(lister, part, {lengths.begin() + first, lengths.begin() + end});
        for (std::size_t i = 0; i < packed.size(); ++i)
          entries_[i]->write({{starts[first], starts[end]}}, packed[i].data());
      }
    };
    job_.run(pass);
    for (SpillArray* array : written) array->seal();
  }

  /// Where the list of a query is stored. Tiles ascend, so one run's are kept.
  List stored_list(Index row) {
    const Index run = row / run_rows_;
    if (run != std::exchange(known_run_, run)) {
      const Index first = queries_.by_runs(1).part({run, run + 1}).first;
      const Piece sorted{{first, first + queries_.filled(run)}};
      const std::vector<Index> indices = read_numbers(queries_.indices(), sorted),
                               lengths = read_numbers(*answers_, sorted), starts = read_numbers(*starts_, sorted);
      known_lists_.assign(run_rows_, {});
      for (std::size_t i = 0; i < indices.size(); ++i)
        known_lists_[indices[i] % run_rows_] = {starts[i], 0, lengths[i]};
    }
    return known_lists_[row % run_rows_];
  }

  /// Consecutive queries have their lists in one stretch for each region, so those are few reads.
  void fetch_lists(const Lister<T>& lister, Range rows, const typename Lists<T>::Placer& place,
                   typename Lister<T>::Columns columns) {
    std::vector<List> lists;
    std::vector<Index> places;
    for (Index row = rows.begin; row < rows.end; ++row) places.push_back(lists.emplace_back(stored_list(row)).count);
    places = this->starts_of(places, place);
    for (std::size_t i = 0; i < lists.size(); ++i) lists[i].to = places[i];
    std::erase_if(lists, [](const List& list) { return list.to < 0 || list.count == 0; });
    std::ranges::sort(lists, {}, &List::from);

    Piece stretches;
    Index entries = 0;
    for (List& list : lists) {
      if (stretches.empty() || stretches.back().end != list.from) stretches.push_back({list.from, list.from});
      stretches.back().end += list.count;
      list.from = std::exchange(entries, entries + list.count);
    }
    std::vector<Buffer<std::byte>> packed;
    for (std::size_t i = 0; i < columns.size(); ++i)
      entries_[i]->read(stretches, packed.emplace_back(job_.device(), entries * lister.entry_bytes[i]).data());
    this->place_lists(lister, lists, packed, columns);
  }

  ScratchPlace place_;
  Index run_rows_, task_rows_;
  SortedCloud<T> queries_;
  std::unique_ptr<SpillArray> answers_;
  std::deque<SortedCloud<T>> references_;
  std::vector<StoredTask> tasks_;

  std::unique_ptr<SpillArray> starts_;
  std::vector<std::unique_ptr<SpillArray>> entries_;
  Index known_run_ = -1;
  std::vector<List> known_lists_;
};

}  // namespace

template <class T>
std::unique_ptr<SpatialIndex<T>> spilled_index(Job& job, const SpatialProblem<T>& problem, const ScratchPlace& place) {
  const Sizes sizes(job, problem, job.free_memory() / (place.in_memory() ? memory_parts : 1));
  std::vector<Survey<T>> surveys;
  std::vector<tree::Sample<T>> samples;
  bool are_tiles = !place.in_memory();
  for (const Cloud<T>* cloud : problem.references) {
    const Survey<T>& survey = surveys.emplace_back(job, *cloud, sizes.piece_rows, sizes.regions);
    samples.insert(samples.end(), survey.samples.begin(), survey.samples.end());
    are_tiles = are_tiles && !cloud->source.is_distributed() && survey.is_tiled();
  }
  for (std::size_t i = surveys.size(); i-- > 0;) require_usable(problem.references[i]->source, surveys[i].found_rows());
  const Cloud<T>& first = *problem.references.front();
  const auto streamed = [&] { return streamed_index<T>(job, problem, surveys, sizes.piece_rows, sizes.task_rows); };
  if (are_tiles && (&problem.queries.source == &first.source || is_tiled(job, problem.queries, sizes.task_rows)))
    return streamed();

  const tree::Halo halo{problem.reach.radius || first.layout.corners > 1 ? 0 : halo_share, problem.reach.radius,
                        problem.reach.in_plan};
  // An outer region with no end would take an image of every point.
  tree::Box<T> bounds = tree::Box<T>::everything();
  if (first.layout.period.wraps()) {
    bounds = surveys.front().box();
    bounds.include(Survey<T>(job, problem.queries, sizes.piece_rows, 1).box());
  }
  auto index = std::make_unique<SpilledIndex<T>>(
      job, problem, sizes,
      tree::map_regions(std::move(samples), static_cast<int>(sizes.regions), halo, job.device().threads(), bounds),
      place);
  // A list must meet its points in their order, as it does in one region, or in runs.
  if (!problem.reach.has_lists || index->trees(0).has_halos()) return index;
  index.reset();
  return streamed();
}

template std::unique_ptr<SpatialIndex<float>> spilled_index(Job&, const SpatialProblem<float>&, const ScratchPlace&);
template std::unique_ptr<SpatialIndex<double>> spilled_index(Job&, const SpatialProblem<double>&, const ScratchPlace&);

}  // namespace rankfold::algorithms
