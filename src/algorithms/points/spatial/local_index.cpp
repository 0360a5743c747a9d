// Indexes in which a rank answers its own queries, with no help.

#include "algorithms/points/spatial/index.hpp"

namespace rankfold::algorithms {
namespace {

template <class T>
class LocalIndex final : public SpatialIndex<T> {
 public:
  LocalIndex(Job& job, const SpatialProblem<T>& problem, std::shared_ptr<const Shards<T>> shards, Split split)
      : SpatialIndex<T>(job, problem), shards_(std::move(shards)), split_(split), task_rows_(problem.task_rows) {
    for (std::size_t i = 0; i < problem.references.size(); ++i)
      trees_.emplace_back(job, *problem.references[i], shards_->of_clouds[i].target, shards_->of_clouds[i].numbering);
  }

  LocalIndex(Job& job, const SpatialProblem<T>& problem, std::span<const Survey<T>> surveys, Index piece_rows,
             Index task_rows)
      : SpatialIndex<T>(job, problem), task_rows_(task_rows) {
    for (std::size_t i = 0; i < problem.references.size(); ++i) {
      const Cloud<T>& cloud = *problem.references[i];
      const auto& source = sources_.emplace_back(job.whole({std::shared_ptr<void>(), &cloud.source}));
      trees_.emplace_back(job, clouds_.emplace_back(Cloud<T>{*source, cloud.layout}),
                          surveys.empty() ? nullptr : &surveys[i], piece_rows);
    }
  }

  Split split() const override { return split_; }
  std::shared_ptr<const Shards<T>> whole_trees() const override { return shards_; }

  Answers<T> answers(const Solver<T>& solver) override {
    const auto find = [this, &solver](Range rows, const Tile& tile, void* answers, Scratch scratch) {
      const Task<T> task = task_of(rows, tile.inputs.back(), answers, scratch);
      solver(task);
      return task.ordered;
    };
    const auto solving_bytes = [this](Index rows) {
      if (has_order_of(rows)) return problem_.work_bytes(rows);
      return problem_.work_bytes(rows) +
             dispatch(job_.device(), [&](const auto& on) { return tree::queries_footprint<T>(on, rows).kept; });
    };
    return {.rows = {0, problem_.queries.count()},
            .find = find,
            .scratch_bytes = [this](Index rows) { return bytes_of_task(rows); },
            .pass = {.preferred_tile_rows = task_rows_},
            .solving_bytes = solving_bytes};
  }

  Lists<T> lists(const Lister<T>& lister) override {
    const Cloud<T>& queries = problem_.queries;
    const auto bytes = [&](Index rows) {
      return queries.stored_bytes(rows) + rows * Index{sizeof(Index)} + this->task_bytes(rows);
    };
    const Index most_rows =
        rows_within(job_.free_memory() / 3, {least_piece_rows, std::min(queries.count(), task_rows_) + 1}, bytes);
    const auto find = [this, &lister, &queries](Range rows, const auto& place, auto columns) {
      const Resident values = job_.load(queries.source, queries.slicing().part(rows));
      Buffer<Index> places(job_.device(), rows.size());
      Buffer<std::byte> work(job_.device(), bytes_of_task(rows.size()));
      this->list(lister, task_of(rows, values.data, places.data(), Scratch(work)), place, columns);
    };
    return {find, most_rows, {.reserved_bytes = bytes(most_rows)}};
  }

 private:
  using SpatialIndex<T>::job_;
  using SpatialIndex<T>::problem_;
  using SpatialIndex<T>::trees_;

  /// Whether a task of so many rows is the tree's own points.
  bool has_order_of(Index rows) const {
    return shards_ && problem_.is_own_reference && rows == problem_.queries.count() &&
           !shards_->of_clouds[0].numbering.listed;
  }
  Index bytes_of_task(Index rows) const {
    return has_order_of(rows) ? problem_.work_bytes(rows) : this->task_bytes(rows);
  }

  Task<T> task_of(Range rows, const void* values, void* answers, Scratch scratch) const {
    Task<T> task{problem_.queries.rows(values, rows.size()), {rows.begin}};
    if (!shards_) {
      task.home.reset();
      task.extent = box_around(job_.device(), task.rows);
    }
    if (has_order_of(rows.size()))
      task.ordered = {shards_->of_clouds[0].target.tree.points, shards_->of_clouds[0].target.tree.count};
    return this->prepared(task, answers, scratch);
  }

  std::shared_ptr<const Shards<T>> shards_;
  std::vector<std::shared_ptr<const io::Source>> sources_;
  std::deque<Cloud<T>> clouds_;
  Split split_ = Split::space;
  Index task_rows_;
};

}  // namespace

template <class T>
std::unique_ptr<SpatialIndex<T>> replicated_index(Job& job, const SpatialProblem<T>& problem,
                                                  std::shared_ptr<const Shards<T>> shards, Split split) {
  return std::make_unique<LocalIndex<T>>(job, problem, std::move(shards), split);
}

template <class T>
std::unique_ptr<SpatialIndex<T>> streamed_index(Job& job, const SpatialProblem<T>& problem,
                                                std::span<const Survey<T>> surveys, Index piece_rows, Index task_rows) {
  return std::make_unique<LocalIndex<T>>(job, problem, surveys, piece_rows, task_rows);
}

template std::unique_ptr<SpatialIndex<float>> replicated_index(Job&, const SpatialProblem<float>&,
                                                               std::shared_ptr<const Shards<float>>, Split);
template std::unique_ptr<SpatialIndex<double>> replicated_index(Job&, const SpatialProblem<double>&,
                                                                std::shared_ptr<const Shards<double>>, Split);
template std::unique_ptr<SpatialIndex<float>> streamed_index(Job&, const SpatialProblem<float>&,
                                                             std::span<const Survey<float>>, Index, Index);
template std::unique_ptr<SpatialIndex<double>> streamed_index(Job&, const SpatialProblem<double>&,
                                                              std::span<const Survey<double>>, Index, Index);

}  // namespace rankfold::algorithms
