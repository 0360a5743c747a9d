// The index in which each rank has the trees of its own part of space. The ranks take turns together. In each, every
// rank sends a tile of its queries to their homes, answers those that come, and gets its own answers back.

#include <numeric>

#include "algorithms/points/spatial/index.hpp"

namespace rankfold::algorithms {
namespace {

template <class T>
class DistributedIndex final : public SpatialIndex<T> {
 public:
  DistributedIndex(Job& job, const SpatialProblem<T>& problem, std::shared_ptr<const Shards<T>> shards)
      : SpatialIndex<T>(job, problem), shards_(std::move(shards)), owners_(job, *shards_->decomposition) {
    for (std::size_t i = 0; i < problem.references.size(); ++i) {
      const Shard<T>& shard = shards_->of_clouds[i];
      trees_.emplace_back(job, *problem.references[i], shard.target, shard.numbering);
      top_trees_.emplace_back(job.device(), shard.top_tree);
    }
    const Range choices{least_task_rows(problem.answer_bytes), problem.task_rows / 4 * 5 + 1};
    capacity_ =
        job.world().least(rows_within(job.free_memory() / 3, choices, [&](Index rows) { return turn_bytes(rows); }));
  }

  std::optional<Peers<T>> peers(std::size_t reference) const override {
    if (shards_->serve_pairs) return std::nullopt;
    return Peers<T>{{top_trees_[reference].data(), static_cast<int>(top_trees_[reference].size())}, capacity_};
  }

  std::shared_ptr<const Shards<T>> trees_for_pairs() const override { return shards_->serve_pairs ? shards_ : nullptr; }

  bool keeps_domains() const override { return shards_->decomposition->cuts.empty(); }

  Answers<T> answers(const Solver<T>& solver) override {
    const auto find = [this, &solver](Range rows, const Tile& tile, void* answers, Scratch) {
      job_.anywhere(true);
      const tree::ToOwners<T> homes =
          owners_.to_homes(problem_.queries.rows(tile.inputs.back(), rows.size()), rows.begin);
      answer(solver, homes, all_stay(homes), answers);
      return tree::Queries<T>{};
    };
    const auto idle_turn = [this, &solver] {
      const tree::ToOwners<T> none = owners_.to_homes(problem_.queries.rows(nullptr, 0), 0);
      answer(solver, none, all_stay(none), nullptr);
    };
    return {.rows = {0, problem_.queries.count()},
            .find = find,
            .pass = {.reserved_bytes = reserved_bytes(), .preferred_tile_rows = tile_rows(), .idle_turn = idle_turn}};
  }

  Lists<T> lists(const Lister<T>& lister) override {
    const Index entry_bytes = std::reduce(lister.entry_bytes.begin(), lister.entry_bytes.end());
    // A round holds the lists that a rank makes, and those that come back to it.
    const Index list_bytes = job_.world().least(job_.free_memory() / 8);
    most_entries_ = std::max(list_bytes / entry_bytes, least_piece_rows);
    const auto find = [this, &lister](Range rows, const auto& place, auto columns) {
      const Cloud<T>& queries = problem_.queries;
      const Resident values = job_.load(queries.source, queries.slicing().part(rows));
      job_.anywhere(true);
      list_anywhere(lister, owners_.to_homes(queries.rows(values.data, rows.size()), rows.begin), place, columns);
    };
    const auto idle_turn = [this, &lister] {
      const std::vector<std::byte*> nowhere(lister.entry_bytes.size());
      list_anywhere(
          lister, owners_.to_homes(problem_.queries.rows(nullptr, 0), 0), [](Index*, Index) { return Index{0}; },
          nowhere);
    };
    return {find, tile_rows(), {.reserved_bytes = reserved_bytes() + 2 * list_bytes, .idle_turn = idle_turn}};
  }

 private:
  using SpatialIndex<T>::job_;
  using SpatialIndex<T>::problem_;
  using SpatialIndex<T>::trees_;

  /// Rows and answers are each held on both sides of an exchange.
  Index turn_bytes(Index rows) const {
    return this->task_bytes(rows) +
           rows * (2 * (problem_.queries.sorted_row_bytes() + problem_.answer_bytes) + tree::routing_bytes);
  }
  /// As much again is for the queries that a solver forwards.
  Index reserved_bytes() const { return 2 * turn_bytes(std::min(capacity_, problem_.queries.count())); }
  /// A rank that gets a little more than its share still needs only one round.
  Index tile_rows() const { return ceil_div(capacity_ * 4, 5); }

  bool all_stay(tree::ToOwners<T> homes) const {
    if (!keeps_domains()) return false;
    homes.only_leavers = true;
    return !job_.anywhere(
        dispatch(job_.device(), [&](const auto& on) { return route(on, homes, job_.ranks()).items.size() > 0; }));
  }

  void solve(const Solver<T>& solver, const Task<T>& task, void* answers) const {
    Buffer<std::byte> work(job_.device(), this->task_bytes(task.rows.count));
    solver(this->prepared(task, answers, Scratch(work)));
  }

  void answer(const Solver<T>& solver, const tree::ToOwners<T>& homes, bool stay, void* answers) const {
    if (stay) return solve(solver, {homes.rows, {homes.first_index}}, answers);
    Distributor::of(job_, homes).in_rounds(capacity_, [&](const Distributor& round) {
      const Arrivals<T> arrived(job_, round, problem_.queries, homes.rows, homes.first_index);
      Buffer<std::byte> found(job_.device(), arrived.rows.count * problem_.answer_bytes);
      solve(solver, {arrived.rows, {0, arrived.indices.data()}}, found.data());
      round.return_to_items(found.data(), answers, problem_.answer_bytes);
    });
  }

  /// The sum of `length(row)` over each rank's rows of an exchange.
  static std::vector<Index> by_rank(const std::vector<Index>& rows, const std::function<Index(Index)>& length) {
    std::vector<Index> sums(rows.size());
    Index row = 0;
    for (std::size_t rank = 0; rank < rows.size(); ++rank) {
      for (const Index end = row + rows[rank]; row < end; ++row) sums[rank] += length(row);
    }
    return sums;
  }

  /// Queries go to their homes twice: to be counted, and then those that are wanted, for their lists.
  void list_anywhere(const Lister<T>& lister, const tree::ToOwners<T>& homes, const typename Lists<T>::Placer& place,
                     typename Lister<T>::Columns columns) const {
    const Device& device = job_.device();
    auto counted = Buffer<Index>::zeros(device, homes.rows.count);
    if (all_stay(homes)) {
      return solve([&](const Task<T>& task) { this->list(lister, task, place, columns); },
                   {homes.rows, {homes.first_index}}, counted.data());
    }
    answer(lister.count, homes, false, counted.data());
    const std::vector<Index> lengths = counted.download();
    const std::vector<Index> starts = this->starts_of(lengths, place);

    const Buffer<Index> wanted(device, starts);
    const Distributor queries = Distributor::of(job_, tree::WantedToOwners<T>{homes, wanted.data()});
    const std::vector<tree::Place> all = queries.items().download();
    const Distributor entries(job_, {{}, by_rank(queries.sent_to(), [&](Index sent) { return lengths[all[sent]]; })});
    if (entries.most() == 0) return;
    const Index capacity = std::min(capacity_, ceil_div(queries.most(), ceil_div(entries.most(), most_entries_)));
    queries.in_rounds(capacity, [&](const Distributor& round) {
      const Arrivals<T> arrived(job_, round, problem_.queries, homes.rows, homes.first_index);
      const std::vector<Index> asked = round.send_items(counted.data()).download();
      const std::vector<Buffer<std::byte>> made =
          this->list_packed(lister, {arrived.rows, {0, arrived.indices.data()}}, asked);

      const Distributor back(job_, {{}, by_rank(round.received_from(), [&](Index row) { return asked[row]; })});
      std::vector<Buffer<std::byte>> returned;
      std::vector<Distributor::Column> moved;
      moved.reserve(made.size());
      for (std::size_t i = 0; i < made.size(); ++i)
        moved.push_back({made[i].data(), returned.emplace_back(device, back.received() * lister.entry_bytes[i]).data(),
                         lister.entry_bytes[i]});
      back.send(moved);

      std::vector<tree::PlaceLists::List> lists;
      Index next = 0;
      for (const tree::Place row : round.items().download())
        lists.push_back({std::exchange(next, next + lengths[row]), starts[row], lengths[row]});
      this->place_lists(lister, lists, returned, columns);
    });
  }

  std::shared_ptr<const Shards<T>> shards_;
  Owners<T> owners_;
  std::vector<Buffer<tree::TopNode<T>>> top_trees_;
  Index capacity_ = 0, most_entries_ = 0;
};

}  // namespace

template <class T>
std::unique_ptr<SpatialIndex<T>> distributed_index(Job& job, const SpatialProblem<T>& problem,
                                                   std::shared_ptr<const Shards<T>> shards) {
  return std::make_unique<DistributedIndex<T>>(job, problem, std::move(shards));
}

template std::unique_ptr<SpatialIndex<float>> distributed_index(Job&, const SpatialProblem<float>&,
                                                                std::shared_ptr<const Shards<float>>);
template std::unique_ptr<SpatialIndex<double>> distributed_index(Job&, const SpatialProblem<double>&,
                                                                 std::shared_ptr<const Shards<double>>);

}  // namespace rankfold::algorithms
