#include "kernels/search/cuda/local.hpp"

namespace rankfold::search {
namespace {

using topk::Precision, topk::QuantisedCodes;

/// The marks are counted on so many rows.
constexpr Index trial_rows = 4096;
/// What a warp should have to do in a whole round.
constexpr Index turn_rows = 96;

template <class T>
void upload(const Gpu& gpu, T* to, const std::vector<T>& from) {
  if (!from.empty()) gpu.upload(to, from.data(), std::ssize(from) * Index{sizeof(T)});
}

}  // namespace

LocalFilter::LocalFilter(ProbeBlock& block, const GpuTile& tile, Precision precision, const Grouping& grouping)
    : block_(block),
      gpu_(block.gpu),
      tile_(tile),
      room_(tile.memory.prefilter->groups),
      grouping_(grouping),
      groups_(room_.groups),
      members_(block.resident.codes[1].part({0, std::ssize(grouping.members)})),
      anchors_(room_.anchor_codes.codes(precision, grouping.size())),
      marked_rows_(grouping.near_rows) {
  const Index rows = tile.stored.count,
              bits = 64 * block.plan.probes * tile.memory.prefilter->capacity / grouping.size();
  round_rows_ =
      std::min(makes_codes() ? round_rows_for(block.plan, rows) : round_up(rows, QuantisedCodes::row_multiple),
               bits - bits % QuantisedCodes::row_multiple);
  groups_.count = grouping.size();
  std::vector<int> lists;
  const auto add = [&](const std::vector<int>& list) {
    lists.insert(lists.end(), list.begin(), list.end());
    return room_.lists + (lists.size() - list.size());
  };
  groups_.anchors = add(grouping.anchors);
  groups_.members = add(grouping.members);
  groups_.starts = add(grouping.starts);
  groups_.group_of = add(grouping.group_of);
  upload(gpu_, room_.lists, lists);
  upload(gpu_, room_.ranges, grouping.ranges);
  Report* report = block.resident.report;
  place_centres(gpu_, block.frame, tile.stored, groups_);
  quantise(gpu_,
           {block.frame,
            Side::probes,
            block.stored,
            &report->bad_probe,
            {std::ssize(grouping.members)},
            0,
            groups_.members,
            block.resident.local_terms,
            nullptr,
            groups_},
           members_);
  quantise(gpu_, {block.frame, Side::probes, tile.stored, &report->bad_row, {groups_.count}, 0, groups_.anchors},
           anchors_);
  widen_anchors(gpu_, groups_, anchors_mark() ? block.resident.global.thresholds : nullptr, anchors_, room_.thresholds);
  for (const Range range : grouping.ranges) marked_rows_.push_back(static_cast<double>(range.size()));
  if (!marked_rows_.empty()) return;

  // The anchors are among the first places, and so would be counted too often there.
  const Range last{std::max<Index>(round_up(rows, QuantisedCodes::row_multiple) - std::min(trial_rows, round_rows_), 0),
                   rows};
  count_marks(gpu_, mark_with_codes(last), groups_.count);
  for (const int count : gpu_.fetch(room_.marked_counts, groups_.count))
    marked_rows_.push_back(static_cast<double>(count * rows) / static_cast<double>(last.size()));
}

std::vector<int> LocalFilter::run() {
  std::vector<int> open;
  open.reserve(grouping_.members.size());
  for (Index group = 0; group < groups_.count; ++group) {
    const std::span<const int> members = grouping_.members_of(group);
    if (marked_rows_[group] >= 0) open.insert(open.end(), members.begin(), members.end());
  }
  if (block_.plan.top > 0 || tile_.target.pairs.wants_values()) return attempt(open, SurePairs::survive);
  // To leave pairs out takes a second sweep. Crowds are known to have many, but labels are not.
  if (!grouping_.ranges.empty()) open = attempt(open, SurePairs::survive);
  return attempt(open, SurePairs::are_left_out);
}

std::vector<int> LocalFilter::attempt(const std::vector<int>& open, SurePairs sure) {
  if (open.empty()) return {};
  const bool are_all = open.size() == grouping_.members.size();
  if (!are_all) upload(gpu_, room_.places, open);
  const Rounds rounds(block_, tile_, {std::ssize(open), are_all ? groups_.members : room_.places}, {},
                      anchors_mark() ? Rounds::Kind::under_anchors : Rounds::Kind::local);
  const DirectShape shape = direct_shape(gpu_, usual_members(), block_.plan.dims);
  const std::vector<DirectTurn> turns = plan_turns(shape);
  upload(gpu_, room_.turns, turns);
  DirectTask task{shape,
                  rounds.filtering,
                  tile_.stored,
                  members_,
                  {},
                  block_.resident.report,
                  groups_,
                  room_.turns,
                  std::ssize(turns),
                  {},
                  makes_codes(),
                  factors(),
                  sure,
                  tile_.target.pairs};
  open_pruning_thresholds(gpu_, rounds.filtering, block_.resident.codes[1].rows);
  block_.clear_counts();
  if (!take_rounds(rounds, task)) return open;
  const Report report = rounds.finish();
  // Only now is it known which probes will not be searched again. The others' lines are closed.
  task.sure = SurePairs::alone_are_collected;
  if (report.has_sure_pairs) take_rounds(rounds, task);
  const auto failures = static_cast<Index>(report.failures);
  block_.counts.local += (std::ssize(open) - failures) * tile_.stored.count;
  return gpu_.fetch(block_.resident.failed, failures);
}

/// Of the groups that have most of the work. A few larger ones take more turns, so that these can have small blocks.
Index LocalFilter::usual_members() const {
  double weighted = 0, all = 0;
  for (Index group = 0; group < groups_.count; ++group) {
    const double work = marked_rows_[group] < 0 ? 0 : marked_rows_[group] + turn_rows;
    weighted += work * static_cast<double>(grouping_.members_of(group).size());
    all += work;
  }
  return static_cast<Index>(1.5 * weighted / all);
}

double* LocalFilter::factors() const {
  return makes_codes() && is_cosine(block_.plan.measure) ? room_.factors : nullptr;
}

topk::Survivors LocalFilter::room_for_marks(Range places) const {
  return {.pruning_thresholds = room_.thresholds,
          .counts = room_.marked_counts,
          .capacity = round_up(places.size(), QuantisedCodes::row_multiple),
          .marks = reinterpret_cast<unsigned long long*>(tile_.memory.prefilter->keys)};
}

void LocalFilter::mark(DirectTask& task) const {
  if (makes_codes()) {
    task.marked = mark_with_codes(task.places);
  } else if (groups_.count > 1) {
    task.marked = room_for_marks(task.places);
    mark_near_rows(gpu_, task);
  }
}

topk::Survivors LocalFilter::mark_with_codes(Range places) const {
  const QuantisedCodes rows = block_.quantised_rows(tile_, anchors_.precision, places, factors());
  const topk::Survivors marked = room_for_marks(places);
  gpu_.set_bytes(marked.marks, 0, groups_.count * rows.rows / 8);
  if (anchors_mark()) {
    topk::prefilter(gpu_, anchors_, rows, marked);
  } else {
    mark_ranges(gpu_, room_.ranges, groups_.count, tile_.order, places, marked);
  }
  return marked;
}

/// Those that read the same rows are neighbours, so that they share them in the caches.
std::vector<DirectTurn> LocalFilter::plan_turns(DirectShape shape) const {
  const double round_share = static_cast<double>(round_rows_) / static_cast<double>(tile_.stored.count);
  // By leading dimensions, the groups share the rows that none of them marks.
  const double unmarked =
      static_cast<double>(tile_.stored.count) - std::reduce(marked_rows_.begin(), marked_rows_.end());
  const double spare = makes_codes() ? 0 : std::max(unmarked, 0.0) / static_cast<double>(groups_.count);
  std::vector<DirectTurn> turns;
  for (double rows = turn_rows * shape.warps; turns.empty() || std::ssize(turns) > room_.most_turns; rows *= 2) {
    turns.clear();
    for (int group = 0; group < groups_.count; ++group) {
      if (marked_rows_[group] < 0) continue;
      const int shares = 1 + static_cast<int>((marked_rows_[group] + spare) * round_share / rows);
      const Index members = std::ssize(grouping_.members_of(group)), parts = ceil_div(members, shape.probes);
      for (Index i = 0; i < shares * parts; ++i) {
        const Range part = balanced_part(members, parts, i % parts);
        turns.push_back({group, grouping_.starts[group] + static_cast<int>(part.begin), static_cast<int>(part.size()),
                         static_cast<int>(i / parts), shares});
      }
    }
  }
  return turns;
}

bool LocalFilter::take_rounds(const Rounds& rounds, DirectTask task) const {
  const Index rows = tile_.stored.count;
  // The first round gives a group a few times the rows that it needs for a pruning threshold.
  const double most_marked = std::max(std::ranges::max(marked_rows_), 1.0);
  const auto sample =
      static_cast<double>(std::min<Index>(32 + 2 * block_.plan.top, rounds.filtering.survivors.capacity / 2));
  const Index first = block_.plan.top > 0
                          ? round_up(1 + static_cast<Index>(sample / most_marked * static_cast<double>(rows)),
                                     QuantisedCodes::row_multiple)
                          : rows;
  bool on_trial = anchors_mark() && task.sure == SurePairs::survive;
  for (Range& places = task.places; places.end < rows;) {
    places = places.end > 0 ? rounds.after(places, round_rows_) : Range{0, std::min({first, round_rows_, rows})};
    mark(task);
    prefilter_directly(gpu_, task);
    if (task.sure == SurePairs::alone_are_collected) continue;
    const bool is_judged = on_trial && places.end >= rows / trial_divisor && places.end <= rows / 2;
    rounds.tighten(places, {}, Precision::float16, is_judged ? task.report : nullptr);
    if (!is_judged) continue;
    if (static_cast<Index>(gpu_.fetch(task.report, 1).front().failures) == rounds.filtering.open.count) return false;
    block_.clear_counts();
    on_trial = false;
  }
  return true;
}

}  // namespace rankfold::search
