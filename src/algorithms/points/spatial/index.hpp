#pragma once

// The spatial index that `nearest`, its pairs and `change` stand on. A job says what it does with some queries and the
// trees near them. The index decides where the trees are, brings the queries to them, and brings the answers back.

#include <deque>
#include <memory>
#include <span>

#include "algorithms/points/spatial/partitioned_bvh.hpp"
#include "algorithms/points/spatial/shards.hpp"
#include "rankfold/jobs.hpp"

namespace rankfold::algorithms {

template <class T>
struct SpatialProblem {
  const Cloud<T>& queries;
  std::vector<const Cloud<T>*> references;
  Reach reach;
  /// For each query, a multiple of 8.
  Index answer_bytes;
  /// A task's scratch.
  std::function<Index(Index rows)> work_bytes;
  /// The queries in a task, if memory allows.
  Index task_rows;
  ScratchNeeds scratch;
  Split split = Split::automatic;
  /// The references', if the caller has kept them.
  std::shared_ptr<const Shards<T>> kept;
  /// Only for a job that can split the reference instead: whether that would fit.
  std::optional<bool> queries_fit;
  /// Whether the queries are the first reference's own points, which its tree then has in order.
  bool is_own_reference = false;
  /// If pairs are to be found next, on the same shards. No query of this pass reaches farther.
  std::optional<Reach> of_pairs;
};

/// What a task takes besides its rows and answers.
template <class T>
Index task_bytes(const Device& device, const SpatialProblem<T>& problem, Index rows) {
  const tree::Footprint ordered =
      dispatch(device, [&](const auto& on) { return tree::queries_footprint<T>(on, rows); });
  return ordered.kept + std::max(ordered.work, problem.work_bytes(rows));
}

/// Some queries, in the device's memory. Where ranks serve each other there may be none.
template <class T>
struct Task {
  tree::Rows<T> rows;
  nearest::Numbering indices;
  /// The region that they are in, if they have been sorted.
  std::optional<int> home = 0;
  tree::Box<T> extent = tree::Box<T>::everything();
  tree::Queries<T> ordered{};
  /// One for each row. Those of rows that are not finite need not be set.
  void* answers = nullptr;
  Scratch scratch{};
};

/// Where ranks serve each other, all call it equally often, so it may be collective.
template <class T>
using Solver = std::function<void(const Task<T>&)>;

/// How a pass over runs of the queries comes by their answers.
template <class T>
struct Answers {
  Range rows;
  /// Sets those of a tile's rows. It returns the rows in spatial order, if it has left that in the scratch.
  std::function<tree::Queries<T>(Range rows, const Tile& tile, void* answers, Scratch scratch)> find;
  std::function<Index(Index rows)> scratch_bytes = [](Index) { return Index{0}; };
  /// The queries follow its inputs. It has a name if the answers are known already.
  Pass pass{};
  Index run_rows = 1;
  /// The start of the scratch that is still in use as the answers are set. They may lie in the rest.
  std::function<Index(Index rows)> solving_bytes = scratch_bytes;

  /// It lacks outputs, folds, scratch and what it computes.
  Pass pass_over(const Cloud<T>& queries, const char* name) const {
    Pass over = pass;
    if (over.name.empty()) over.name = name;
    over.rows = ceil_div(rows.size(), run_rows);
    over.inputs.push_back({&queries.source, queries.slicing(rows.begin, run_rows)});
    over.work_per_row = 0;
    return over;
  }
  Range rows_of(const Tile& tile) const {
    return Range{rows.begin + tile.rows.begin * run_rows, rows.begin + tile.rows.end * run_rows}.within(rows);
  }
  Slicing slicing(Index width) const { return by_runs_of_rows(rows, run_rows, width); }
};

/// For answers that are lists, whose entries have a row in each of several arrays.
template <class T>
struct Lister {
  using Columns = std::span<std::byte* const>;

  /// Its answers are the lists' lengths.
  Solver<T> count;
  /// For each array, a multiple of 4.
  std::vector<Index> entry_bytes;
  /// The task's answers say where each list is to start, or are negative.
  std::function<void(const Task<T>&, Columns)> list;
};

/// How a pass comes by the lists.
template <class T>
struct Lists {
  /// Turns the lengths of lists, on the device, into their starts, or -1 for those not wanted. Returns their sum.
  using Placer = std::function<Index(Index* lengths, Index count)>;

  /// For up to `most_rows` queries, which this rank must hold if they are distributed.
  std::function<void(Range rows, const Placer&, typename Lister<T>::Columns)> find;
  Index most_rows;
  Pass pass{};
};

/// The other ranks' shards of a cloud.
template <class T>
struct Peers {
  tree::TopTree<T> top_tree;
  /// The most queries that a rank should take from the others at once.
  Index capacity;
};

template <class T>
class SpatialIndex : NonCopyable {
 public:
  virtual ~SpatialIndex() = default;

  /// The trees of one of the references that a task can reach on this rank.
  PartitionedBvh<T>& trees(std::size_t reference) { return trees_[reference]; }
  /// None unless the rest are on other ranks.
  virtual std::optional<Peers<T>> peers(std::size_t) const { return std::nullopt; }
  /// Null unless each rank has all of every tree, and finds a tile's answers in that tile.
  virtual std::shared_ptr<const Shards<T>> whole_trees() const { return nullptr; }
  /// Those, or shards with halos that were made for pairs.
  virtual std::shared_ptr<const Shards<T>> trees_for_pairs() const { return whole_trees(); }
  /// Whether each rank has the space that its own rows are in.
  virtual bool keeps_domains() const { return false; }
  virtual Split split() const { return Split::space; }

  /// Collective. The solver must outlive the result, which must not outlive the index.
  virtual Answers<T> answers(const Solver<T>& solver) = 0;
  /// Collective, and the same holds. The lengths must have been asked for as answers.
  virtual Lists<T> lists(const Lister<T>& lister) = 0;

 protected:
  SpatialIndex(Job& job, const SpatialProblem<T>& problem) : job_(job), problem_(problem) {}

  Index task_bytes(Index rows) const { return algorithms::task_bytes(job_.device(), problem_, rows); }
  /// Gives the task its scratch and, unless it has one, its order, out of `task_bytes`.
  Task<T> prepared(Task<T> task, void* answers, Scratch scratch) const;
  /// Counts a prepared task's lists, and writes them where the placer says.
  void list(const Lister<T>& lister, const Task<T>& task, const typename Lists<T>::Placer& place,
            typename Lister<T>::Columns columns) const;
  std::vector<Index> starts_of(const std::vector<Index>& lengths, const typename Lists<T>::Placer& place) const;
  /// Writes all the lists of a task, whose lengths are known, one after another.
  std::vector<Buffer<std::byte>> list_packed(const Lister<T>& lister, const Task<T>& task,
                                             std::vector<Index> lengths) const;
  void place_lists(const Lister<T>& lister, const std::vector<tree::PlaceLists::List>& lists,
                   const std::vector<Buffer<std::byte>>& packed, typename Lister<T>::Columns columns) const;

  Job& job_;
  const SpatialProblem<T>& problem_;
  std::deque<PartitionedBvh<T>> trees_;
};

/// Collective. Chooses by cost. Null if the job is to split the reference instead. The problem must outlive it.
template <class T>
std::unique_ptr<SpatialIndex<T>> plan_index(Job& job, const SpatialProblem<T>& problem);

// What the planner chooses from. All are collective.

/// Each rank has all of every tree.
template <class T>
std::unique_ptr<SpatialIndex<T>> replicated_index(Job& job, const SpatialProblem<T>& problem,
                                                  std::shared_ptr<const Shards<T>> shards, Split split);
/// Each rank has those of its own part of space.
template <class T>
std::unique_ptr<SpatialIndex<T>> distributed_index(Job& job, const SpatialProblem<T>& problem,
                                                   std::shared_ptr<const Shards<T>> shards);
/// Runs of the references' rows are read from where they lie. With no surveys, every task meets every run.
template <class T>
std::unique_ptr<SpatialIndex<T>> streamed_index(Job& job, const SpatialProblem<T>& problem,
                                                std::span<const Survey<T>> surveys, Index piece_rows, Index task_rows);
/// All the clouds are sorted into regions in scratch space, unless they come as tiles already.
template <class T>
std::unique_ptr<SpatialIndex<T>> spilled_index(Job& job, const SpatialProblem<T>& problem, const ScratchPlace& place);

}  // namespace rankfold::algorithms
