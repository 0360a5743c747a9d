// The pairs within a distance. One pass counts the pairs of each group of queries. The next has the pairs as its rows,
// so that the ranks share them evenly, and a tile needs only the queries of the groups that it touches.

#include <algorithm>
#include <numeric>

#include "algorithms/groups.hpp"
#include "algorithms/histogram.hpp"
#include "algorithms/points/nearest/one_way_search.hpp"
#include "algorithms/stretches.hpp"
#include "kernels/nearest/batch.hpp"

namespace rankfold::algorithms {
namespace {

constexpr Index group_rows = 1 << 10;
static_assert(group_rows % Stretches::longest == 0);
constexpr Index most_task_rows = 1 << 22, most_direct_pairs = 1 << 28, long_list = 1 << 16;

template <class T>
class PairLister {
 public:
  explicit PairLister(const OneWaySearch<T>& one_way)
      : one_way_(one_way),
        job_(one_way.job),
        device_(one_way.job.device()),
        queries_(one_way.queries),
        reach_(one_way.matching(nullptr, {}).greatest_square),
        problem_(problem_of(one_way)),
        index_(plan_index(job_, problem_)) {
    lister_.count = [this](const Task<T>& task) {
      const Index bytes = task.rows.count * Index{sizeof(Index)};
      if (knows_lengths_) return device_.copy(task.answers, lengths_.data() + task.indices.first, bytes);
      device_.set_bytes(task.answers, 0, bytes);
      pair_up(task, {});
    };
    lister_.list = [this](const Task<T>& task, typename Lister<T>::Columns columns) { pair_up(task, columns); };
  }

  Index run(PairUses uses) {
    // One rank with no checkpoint counts every list itself, and need not do so again to place it.
    const bool counts_all = job_.ranks() == 1 && index_->whole_trees() && job_.scratch().fits_in_memory({});
    if (counts_all && (uses.pairs || uses.bins) && queries_.count() * Index{sizeof(Index)} <= job_.free_memory() / 8)
      lengths_ = {device_, queries_.count()};
    // Counting joins the groups too, unless there is a checkpoint: that may hold counts from a pass with no forest.
    count(uses.counts,
          uses.groups && job_.scratch().fits_in_memory({}) ? std::exchange(uses.groups, nullptr) : nullptr);
    knows_lengths_ = lengths_.size() > 0;
    const Index total = group_starts_.back();
    if (!uses.pairs && !uses.groups && !uses.bins) return total;
    const auto declare = [&](const Output& output, const char* role, DType dtype, const Shape& shape) {
      return job_.output(output, {.role = role,
                                  .dtype = dtype,
                                  .shape = shape,
                                  .shares = queries_.source.is_distributed() ? pair_shares_ : std::vector<Range>()});
    };
    const std::vector<PassOutput> outputs{
        {declare(uses.pairs, "pairs", DType::int64, {total, 2}), by_rows(2)},
        {declare(uses.distances, "out", dtype_of<T>, {total}), by_rows(1)},
        {declare(uses.offsets, "offsets", dtype_of<T>, {total, columns()}), by_rows(columns())}};
    lister_.entry_bytes = {sizeof(nearest::Pair), sizeof(T)};
    if (outputs.back().sink) lister_.entry_bytes.push_back(columns() * Index{sizeof(T)});

    const Lists<T> found = index_->lists(lister_);
    Pass pass = found.pass;
    // A list is made again for each tile that it reaches into.
    if (longest_list_ > long_list) pass.preferred_tile_rows = 2 * longest_list_;
    // Short lists can be cut at a tile's ends as they are written, and so go straight to the outputs.
    writes_outputs_ =
        index_->whole_trees() && longest_list_ <= nearest::most_held_pairs && outputs[0].sink && outputs[1].sink;
    if (writes_outputs_ && outputs[0].sink->memory() && outputs[0].sink->memory()->gpu)
      pass.preferred_tile_rows = most_direct_pairs;
    pass.name = "listing pairs";
    pass.rows = total;
    pass.shares = pair_shares_;
    pass.work_per_row = 0;
    if (uses.groups) pass.folds.push_back(uses.groups->fold());
    if (uses.bins) pass.folds.emplace_back(uses.bins->limbs, comm::Reduction::sum);
    std::ranges::copy_if(outputs, std::back_inserter(pass.outputs), &PassOutput::sink);
    pass.scratch_bytes = [&](Index rows) {
      Scratch scratch;
      if (!writes_outputs_) room_for(rows, scratch);
      return scratch.used();
    };
    pass.compute = [&](const Tile& tile) {
      std::vector<std::byte*> made = list(found, tile);
      const Index count = tile.rows.size();
      for (std::size_t column = 0, output = 0; column < made.size(); ++column) {
        const Index bytes = lister_.entry_bytes[column];
        made[column] += longest_list_ * bytes;
        if (outputs[column].sink && !writes_outputs_) device_.copy(tile.output(output++), made[column], count * bytes);
      }
      if (uses.groups)
        take_steps(job_, count,
                   nearest::JoinPairs{reinterpret_cast<const nearest::Pair*>(made[0]), uses.groups->forest()});
      if (uses.bins) uses.bins->add({made[1], dtype_of<T>}, count);
    };
    job_.run(pass);
    return total;
  }

 private:
  static SpatialProblem<T> problem_of(const OneWaySearch<T>& one_way) {
    SpatialProblem<T> problem = one_way.problem();
    problem.reach = {one_way.rules.max_distance, true};
    problem.answer_bytes = sizeof(Index);
    problem.work_bytes = [](Index) { return Index{0}; };
    problem.task_rows = std::max(most_task_rows, one_way.tile_rows(false));
    if (problem.split == Split::reference) problem.split = Split::automatic;
    if (problem.kept && problem.kept->decomposition && !problem.kept->serve_pairs) problem.kept.reset();
    return problem;
  }

  int columns() const { return queries_.layout.columns; }

  /// With no columns it counts. The trees come in the order of their points, so each query's pairs stay in order.
  void pair_up(const Task<T>& task, typename Lister<T>::Columns made) const {
    nearest::Pairing<T> pairing{one_way_.matching(nullptr, task.indices), static_cast<Index*>(task.answers)};
    pairing.forest = forest_;
    if (!made.empty()) {
      pairing.pairs = reinterpret_cast<nearest::Pair*>(made[0]);
      pairing.listing = {reinterpret_cast<T*>(made[1]), nullptr,
                         made.size() > 2 ? reinterpret_cast<T*>(made[2]) : nullptr, columns()};
      if (writes_outputs_) pairing.written = written_;
    }
    index_->trees(0).visit_all(
        task.home, {task.extent, reach_}, [&](const nearest::Target<T>& target, const nearest::Numbering& rows) {
          pairing.reference = rows;
          dispatch(device_, [&](const auto& on) { nearest::pair_up(on, target.tree, task.ordered, pairing); });
        });
  }

  void count(io::Sink* each, Groups* groups) {
    if (groups) forest_ = groups->forest();
    std::vector<Range> shares = queries_.source.shares();
    // Each rank lists the pairs of its own domain. With a checkpoint the ranks may change.
    if (shares.empty() && index_->keeps_domains() && job_.scratch().fits_in_memory({}))
      shares = balanced_parts(queries_.count(), job_.ranks());
    auto totals = Buffer<Index>::zeros(device_, ceil_div(queries_.count(), group_rows));
    auto longest = Buffer<Index>::zeros(device_, 1);
    auto by_rank = Buffer<Index>::zeros(device_, std::ssize(shares));
    const Answers<T> answers = index_->answers(lister_.count);
    Pass pass = answers.pass_over(queries_, "counting pairs");
    pass.folds = {{totals, comm::Reduction::sum}, {longest, comm::Reduction::max}};
    if (each) pass.outputs = {{each, answers.slicing(1)}};
    if (!shares.empty()) pass.folds.emplace_back(by_rank, comm::Reduction::sum);
    if (groups) pass.folds.push_back(groups->fold());
    pass.scratch_bytes = [&](Index runs) {
      const Index rows = runs * answers.run_rows;
      return round_up(rows * Index{sizeof(Index)}, device_alignment) + answers.scratch_bytes(rows);
    };
    pass.compute = [&](const Tile& tile) {
      const Range rows = answers.rows_of(tile);
      Scratch scratch = tile.scratch;
      auto* found = scratch.take<Index>(rows.size());
      device_.set_bytes(found, 0, rows.size() * Index{sizeof(Index)});
      answers.find(rows, tile, found, scratch);
      if (lengths_.size() > 0) device_.copy(lengths_.data() + rows.begin, found, rows.size() * Index{sizeof(Index)});
      if (each) device_.copy(tile.output(0), found, rows.size() * Index{sizeof(Index)});
      const Stretches counted(job_, found, rows, shares);
      const auto add_to = [&](Index* sums, Index count, const auto& part_of) {
        std::vector<Index> values = device_.fetch(sums, count);
        for (std::size_t i = 0; i < counted.totals.size(); ++i)
          values[part_of(rows.begin + counted.cuts[i])] += counted.totals[i].sum;
        device_.upload(sums, values.data(), count * Index{sizeof(Index)});
      };
      const Index first = rows.begin / group_rows;
      add_to(totals.data() + first, ceil_div(rows.end, group_rows) - first,
             [&](Index row) { return row / group_rows - first; });
      if (!shares.empty()) {
        add_to(by_rank.data(), by_rank.size(),
               [&](Index row) { return std::ranges::upper_bound(shares, row, {}, &Range::end) - shares.begin(); });
      }
      const Index most = std::max(longest.download().front(), counted.all.greatest);
      device_.upload(longest.data(), &most, sizeof most);
    };
    job_.run(pass);
    forest_ = {};

    longest_list_ = round_up(longest.download().front(), tile_alignment / Index{sizeof(T)});
    const std::vector<Index> sums = totals.download();
    std::partial_sum(sums.begin(), sums.end(), std::back_inserter(group_starts_));
    Index end = 0;
    for (const Index own : by_rank.download()) pair_shares_.push_back({end, end += own});
  }

  /// The lists at a tile's two ends may stick out of it, so they are made where there is room for that.
  std::vector<std::byte*> room_for(Index rows, Scratch& scratch) const {
    std::vector<std::byte*> columns;
    columns.reserve(lister_.entry_bytes.size());
    for (const Index bytes : lister_.entry_bytes)
      columns.push_back(scratch.take<std::byte>((rows + 2 * longest_list_) * bytes));
    return columns;
  }

  std::vector<std::byte*> list(const Lists<T>& found, const Tile& tile) {
    Scratch scratch = tile.scratch;
    std::vector<std::byte*> made = writes_outputs_ ? std::vector<std::byte*>() : room_for(tile.rows.size(), scratch);
    while (made.size() < lister_.entry_bytes.size())
      made.push_back(tile.output<std::byte>(made.size()) - longest_list_ * lister_.entry_bytes[made.size()]);
    written_ = {longest_list_, longest_list_ + tile.rows.size()};
    const Index group = std::ranges::upper_bound(group_starts_, tile.rows.begin) - group_starts_.begin() - 1;
    const Index end_group = std::ranges::lower_bound(group_starts_, tile.rows.end) - group_starts_.begin();
    const Range held = pair_shares_.empty() ? Range{0, queries_.count()} : queries_.own_rows(job_);
    const Range rows = Range{group * group_rows, end_group * group_rows}.within(held);

    Index next = rows.begin == group * group_rows ? group_starts_[group] : pair_shares_[job_.rank()].begin;
    const typename Lists<T>::Placer place = [&](Index* lengths, Index count) {
      const Stretches counted(job_, lengths, {0, count});
      if (counted.all.greatest > longest_list_) io::reject_changed_file(queries_.source.name());
      counted.start_lists(job_, lengths, next - tile.rows.begin + longest_list_, written_);
      next += counted.all.sum;
      return counted.all.sum;
    };
    for (Index first = rows.begin; first < rows.end; first += found.most_rows)
      found.find({first, std::min(first + found.most_rows, rows.end)}, place, made);
    return made;
  }

  const OneWaySearch<T>& one_way_;
  Job& job_;
  const Device& device_;
  const Cloud<T>& queries_;
  T reach_;
  SpatialProblem<T> problem_;
  std::unique_ptr<SpatialIndex<T>> index_;
  Lister<T> lister_;
  topk::Forest forest_;
  /// Empty unless each rank lists those of its own queries.
  std::vector<Range> pair_shares_;
  std::vector<Index> group_starts_{0};
  /// Rounded up, so that a tile's pairs are aligned.
  Index longest_list_ = 0;
  /// Each query's pairs, if they are kept.
  Buffer<Index> lengths_;
  bool knows_lengths_ = false, writes_outputs_ = false;
  /// The places of the tile that is being listed.
  Range written_;
};

}  // namespace

Index find_pairs(Job& job, const Direction& direction, const NearestRules& rules, const PairUses& uses) {
  return working_type(direction.queries, direction.reference) == DType::float32
             ? PairLister(OneWaySearch<float>(job, direction, rules)).run(uses)
             : PairLister(OneWaySearch<double>(job, direction, rules)).run(uses);
}

}  // namespace rankfold::algorithms
