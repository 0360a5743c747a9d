// Where the trees are to be. The cost of a split is the busiest rank's work, in rows that it sorts or searches:
//
//   replicated    N + Q / R      no exchange
//   reference     N / R + Q      a merge of the answers
//   distributed   (N + Q) / R    every row may cross the network
//
// The first two are taken while the work that they repeat costs less than that crossing.

#include "algorithms/points/clouds.hpp"
#include "algorithms/points/spatial/index.hpp"

namespace rankfold::algorithms {
namespace {

// What moving a row to its owner costs, against working on it.
constexpr double cost_of_moving = 0.15;
// The ranks' meetings take as long as a tree of so many rows.
constexpr Index gpu_rows_per_meeting = 1 << 19, cpu_rows_per_meeting = 1 << 13;

/// Checkpoints hold these. The ranks take the least of their proposals, so what needs less memory comes first.
enum Plan : Index { spill = -1, split_reference = 0, hold = 1 };

template <class T>
class Planner {
 public:
  Planner(Job& job, const SpatialProblem<T>& problem) : job_(job), problem_(problem) {
    for (const Cloud<T>* cloud : problem.references) reference_rows_ += cloud->count();
  }

  std::unique_ptr<SpatialIndex<T>> run() const {
    // The earliest checkpoints have no plan for lists.
    const std::optional<Index> implied =
        problem_.reach.has_lists ? job_.implied_choice("split of pairs") : std::nullopt;
    if (implied) return whole_fits() ? replicated() : streamed();
    const Index planned = job_.plan(proposal());
    if (planned == hold && problem_.kept) return holding(problem_.kept, Split::queries);
    if (planned == hold ? is_automatic() && (!whole_fits() || !is_cheap(reference_rows_, true)) : wants_memory()) {
      std::optional<Shards<T>> shards = distribute(job_, problem_.references, &problem_.queries,
                                                   problem_.of_pairs.value_or(problem_.reach), Lifetime::job);
      if (shards) shards->serve_pairs = problem_.of_pairs.has_value();
      if (shards) return holding(std::make_shared<Shards<T>>(std::move(*shards)), Split::space);
    }
    if (planned == hold) return replicated();
    if (planned == split_reference && problem_.queries_fit) return nullptr;
    return spilled();
  }

 private:
  bool is_automatic() const { return problem_.split == Split::automatic; }
  bool whole_fits() const { return problem_.kept || !job_.anywhere(!trees_fit(job_, problem_.references)); }

  /// Whether every rank may as well work on all of so many rows.
  bool is_cheap(Index rows, bool saves_meetings) const {
    const double repeated = static_cast<double>(rows) * (job_.ranks() - 1) / job_.ranks();
    const double moved = static_cast<double>(reference_rows_ + problem_.queries.count()) / job_.ranks();
    const Index meetings = !saves_meetings ? 0 : job_.device().is_gpu() ? gpu_rows_per_meeting : cpu_rows_per_meeting;
    return repeated <= std::max(cost_of_moving * moved, static_cast<double>(meetings));
  }

  bool prefers_reference() const {
    return job_.ranks() > 1 && is_cheap(problem_.queries.count(), false) &&
           !job_.anywhere(!problem_.queries_fit.value_or(false));
  }

  Plan proposal() const {
    if (problem_.split == Split::space) return problem_.kept && problem_.kept->decomposition ? hold : spill;
    if (problem_.split == Split::reference) return split_reference;
    if (problem_.split == Split::queries || problem_.kept) return hold;
    if (prefers_reference()) return split_reference;
    if (whole_fits()) return hold;
    return problem_.queries_fit.value_or(false) ? split_reference : spill;
  }

  /// Whether to try the ranks' memory for what one rank cannot hold. A checkpoint must resume on any ranks.
  bool wants_memory() const {
    const bool is_free = problem_.split == Split::space || (is_automatic() && job_.ranks() > 1 && !prefers_reference());
    return is_free && job_.scratch().fits_in_memory({});
  }

  std::unique_ptr<SpatialIndex<T>> holding(std::shared_ptr<const Shards<T>> shards, Split split) const {
    for (std::size_t i = problem_.references.size(); i-- > 0;)
      require_usable(problem_.references[i]->source, shards->has_usable_rows(i));
    return shards->decomposition ? distributed_index(job_, problem_, std::move(shards))
                                 : replicated_index(job_, problem_, std::move(shards), split);
  }

  std::unique_ptr<SpatialIndex<T>> replicated() const {
    return holding(problem_.kept ? problem_.kept
                                 : std::make_shared<Shards<T>>(replicate(job_, problem_.references, Lifetime::job)),
                   Split::queries);
  }

  std::unique_ptr<SpatialIndex<T>> streamed() const {
    const Index piece_rows =
        PartitionedBvh<T>::most_piece_rows_within(job_, *problem_.references.front(), job_.free_memory() / 2);
    return streamed_index<T>(job_, problem_, {}, piece_rows, problem_.task_rows);
  }

  std::unique_ptr<SpatialIndex<T>> spilled() const {
    ScratchNeeds needs = problem_.scratch;
    needs.bytes = problem_.queries.count() * (problem_.queries.sorted_row_bytes() + problem_.answer_bytes);
    for (const Cloud<T>* cloud : problem_.references) needs.bytes += cloud->count() * cloud->sorted_row_bytes() * 4 / 3;
    // Several ranks read each other's regions, and lists may be of any length.
    needs.memory_share = job_.ranks() == 1 && !problem_.reach.has_lists ? 1.0 / memory_parts : -1;
    const bool has_fallback = problem_.reach.has_lists || (is_automatic() && problem_.queries_fit);
    const std::optional<ScratchPlace> place =
        has_fallback ? job_.scratch().find_place(needs) : job_.scratch().place(needs);
    if (place) return spilled_index(job_, problem_, *place);
    job_.notice(
        fmt::format("neither input fits in memory, and no folder for scratch space was found, so the time "
                    "grows as the product of their sizes; give {} a folder that all hosts share",
                    mention("scratch")));
    return problem_.reach.has_lists ? streamed() : nullptr;
  }

  Job& job_;
  const SpatialProblem<T>& problem_;
  Index reference_rows_ = 0;
};

}  // namespace

template <class T>
std::unique_ptr<SpatialIndex<T>> plan_index(Job& job, const SpatialProblem<T>& problem) {
  return Planner<T>(job, problem).run();
}

template std::unique_ptr<SpatialIndex<float>> plan_index(Job&, const SpatialProblem<float>&);
template std::unique_ptr<SpatialIndex<double>> plan_index(Job&, const SpatialProblem<double>&);

}  // namespace rankfold::algorithms
