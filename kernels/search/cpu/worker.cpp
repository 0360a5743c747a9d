#include "kernels/search/cpu/worker.hpp"

#include "kernels/search/common.hpp"

namespace rankfold::search {
namespace {

using topk::Match, topk::PrefilteredProbe, topk::Survivor;

constexpr Index spare_survivors = 16;
/// After a turn in which the prefilter gave up on most lines.
constexpr int turns_before_retrying = 7;

}  // namespace

void Worker::take_turn(Range probes, Range rows, const topk::QuantisedCodes& probe_codes,
                       const topk::QuantisedCodes& row_codes) {
  if (dense_turns_left_ > 0) return take_dense_turn(probes, rows);
  lines_.resize(probes.size());
  least_keys_.resize(probes.size());
  const auto line_of = [&](Index probe) -> PrefilteredProbe& { return lines_[probe - probes.begin]; };
  for (Index probe = probes.begin; probe < probes.end; ++probe) {
    const std::unique_lock held = lock(probe);
    PrefilteredProbe& line = line_of(probe);
    line.pruning_threshold = pruning_threshold_for(probe, least_keys_[probe - probes.begin] = least_key(probe));
    if (!work_.waiting.empty())
      line.pruning_threshold = std::max(line.pruning_threshold, work_.waiting[probe].pruning_threshold);
    line.crowd = plan_.top > 0 ? 2 * plan_.top + spare_survivors : most_survivors(plan_, 0);
  }
  const auto narrow_down = [&](Index which) {
    PrefilteredProbe& line = lines_[which];
    drop_passed_over(probes.begin + which, rows, line);
    thin(line);
    const bool is_given_up = std::ranges::count(dense_, probes.begin + which) > 0;
    if (!is_given_up && !has_too_many(line)) return;
    if (!is_given_up) dense_.push_back(probes.begin + which);
    line.survivors.clear();
    line.pruning_threshold = INFINITY;
  };
  const topk::Prefiltering into{lines_, sure_rank(plan_, work_.selection), narrow_down};
  if (const std::span wide = work_.probes.wide; wide.empty()) {
    prefilter_.run(probe_codes, row_codes, rows.size(), plan_.dims, into);
  } else {
    prefilter_stored(plan_.measure, plan_.dims, wide.subspan(probes.begin, probes.size()), work_.probes.stored.dtype,
                     work_.gallery, rows, least_keys_, into);
  }

  for (Index probe = probes.begin; probe < probes.end; ++probe) {
    narrow_down(probe - probes.begin);
    wait_or_list(probe, rows, line_of(probe));
    list(probe, rows.begin, line_of(probe).survivors);
    line_of(probe).survivors.clear();
  }
  end_turn(probes, rows);
}

void Worker::end_turn(Range probes, Range rows) {
  compute_listed();
  if (4 * std::ssize(dense_) > 3 * probes.size()) dense_turns_left_ = turns_before_retrying;
  compute_dense(rows);
}

void Worker::take_dense_turn(Range probes, Range rows) {
  dense_turns_left_ = std::max(dense_turns_left_ - 1, 0);
  for (Index probe = probes.begin; probe < probes.end; ++probe) dense_.push_back(probe);
  compute_dense(rows);
}

void Worker::take_narrow_turn(Range probes, Range rows) {
  if (dense_turns_left_ > 0) return take_dense_turn(probes, rows);
  least_keys_.resize(probes.size());
  for (Index probe = probes.begin; probe < probes.end; ++probe) {
    const std::unique_lock held = lock(probe);
    least_keys_[probe - probes.begin] = least_key(probe);
  }
  prefilter_narrow({plan_, work_.probes.frame, work_.probes.stored, work_.gallery, probes, rows, least_keys_}, listed_,
                   dense_);
  if (work_.selection.passes_over_any()) {
    std::erase_if(listed_, [&](ScatteredPair pair) {
      return work_.selection.passes_over(pair.probe, work_.gallery.rows.begin + pair.row);
    });
  }
  end_turn(probes, rows);
}

void Worker::take_assigning_turn(Range probes, const FewRows& rows) {
  rows.assign(work_.probes.stored, probes, listed_, dense_);
  compute_listed();
  compute_dense({0, work_.gallery.rows.size()});
}

void Worker::finish(Range probes) {
  for (Index probe = probes.begin; probe < probes.end; ++probe) {
    PrefilteredProbe line = std::move(work_.waiting[probe]);
    line.pruning_threshold = std::max(line.pruning_threshold, pruning_threshold_for(probe, least_key(probe)));
    thin(line);
    list(probe, 0, line.survivors);
  }
  compute_listed();
}

std::unique_lock<std::mutex> Worker::lock(Index probe) {
  return work_.shares_lists ? std::unique_lock(work_.locks[probe % work_.locks.size()])
                            : std::unique_lock<std::mutex>();
}

Match Worker::bar_of(Index probe) const {
  const Match last = plan_.top > 0 ? work_.target.lists.of(probe).last() : topk::empty_place();
  return last.index >= 0 && last.score >= work_.selection.min_score ? last
                                                                    : Match{work_.selection.min_score, INT64_MAX};
}

/// Whether, going by the rows so far, its survivors would cost more one by one than all its pairs do side by side.
bool Worker::has_too_many(const PrefilteredProbe& line) const {
  const Index count = std::ssize(line.survivors);
  return count >= most_survivors(plan_, 0) &&
         count >= most_survivors(plan_, std::ranges::max(line.survivors, {}, &Survivor::row).row);
}

float Worker::pruning_threshold_for(Index probe, double key) const {
  const PreparedProbes& probes = work_.probes;
  return probes.wide.empty() ? probes.frame.pruning_threshold_for(key, probes.terms[probe]) : topk::rounded_down(key);
}

void Worker::thin(PrefilteredProbe& line) {
  prefilter_.thin(line, plan_.top);
  line.crowd = std::max(std::ssize(line.survivors), plan_.top) * 3 / 2 + spare_survivors;
}

void Worker::drop_passed_over(Index probe, Range rows, PrefilteredProbe& line) const {
  if (!work_.selection.passes_over_any()) return;
  const Index first = work_.gallery.rows.begin + rows.begin;
  std::erase_if(line.survivors, [&](Survivor pair) { return work_.selection.passes_over(probe, first + pair.row); });
}

/// For survivors that the bounds cannot tell apart. The keys of the most promising raise the pruning threshold further.
void Worker::compute_best(Index probe, Range rows, PrefilteredProbe& line) {
  std::vector<Survivor>& survivors = line.survivors;
  std::ranges::nth_element(survivors, survivors.end() - plan_.top, {}, &Survivor::upper);
  list(probe, rows.begin, std::span(survivors).last(plan_.top));
  compute_listed();
  survivors.resize(survivors.size() - plan_.top);
  const std::unique_lock held = lock(probe);
  line.pruning_threshold = pruning_threshold_for(probe, least_key(probe));
  prefilter_.thin(line, 0);
}

/// Leaves in the line the survivors that are to be computed now.
void Worker::wait_or_list(Index probe, Range rows, PrefilteredProbe& line) {
  const Index most_waiting = 2 * plan_.top + spare_survivors;
  if (plan_.top > 0 && std::ssize(line.survivors) > most_waiting) return compute_best(probe, rows, line);
  if (work_.waiting.empty() || line.survivors.empty()) return;

  const std::unique_lock held = lock(probe);
  PrefilteredProbe& waiting = work_.waiting[probe];
  for (const auto [row, upper, lower] : line.survivors)
    waiting.survivors.push_back({static_cast<int>(rows.begin + row), upper, lower});
  line.survivors.clear();
  waiting.pruning_threshold = std::max(waiting.pruning_threshold, line.pruning_threshold);
  if (std::ssize(waiting.survivors) < waiting.crowd) return;
  thin(waiting);
  if (std::ssize(waiting.survivors) > most_waiting) list(probe, 0, std::exchange(waiting.survivors, {}));
}

void Worker::list(Index probe, Index first_row, std::span<const Survivor> survivors) {
  for (const Survivor pair : survivors)
    listed_.push_back({static_cast<int>(probe), static_cast<int>(first_row + pair.row)});
}

void Worker::compute_listed() {
  popular_.compute(listed_, scattered_);
  compute_keys(plan_.measure, plan_.dims, work_.probes.stored, work_.gallery, scattered_);
  const bool keeps_one = plan_.top == 1 && !work_.shares_lists;
  for (std::size_t i = 0; i < listed_.size(); ++i) {
    const auto [probe, row, key] = listed_[i];
    const Match match{key, work_.gallery.rows.begin + row};
    if (keeps_one) {
      if (key == overflowed) reject_overflow(work_.probes.stored, probe, work_.gallery, row);
      if (ranks_before(match, bar_of(probe))) work_.target.lists.set(probe, match);
    } else {
      matches_.push_back(match);
      if (i + 1 == listed_.size() || listed_[i + 1].probe != probe) deliver(probe, matches_);
    }
  }
  work_.computed += std::ssize(listed_);
  listed_.clear();
}

void Worker::compute_dense(Range rows) {
  if (dense_.empty()) return;
  const Deliver deliver_admitted = [&](Index probe, std::vector<Match>& matches) {
    if (work_.selection.passes_over_any())
      std::erase_if(matches, [&](Match match) { return work_.selection.passes_over(probe, match.index); });
    deliver(probe, matches);
    const std::unique_lock held = lock(probe);
    return bar_of(probe);
  };
  if (!dense_pairs_) dense_pairs_.emplace(plan_, work_.probes.stored, work_.gallery);
  dense_pairs_->compute(dense_, rows, deliver_admitted);
  work_.computed += std::ssize(dense_) * rows.size();
  dense_.clear();
}

void Worker::deliver(Index probe, std::vector<Match>& matches) {
  if (const auto bad = std::ranges::find(matches, overflowed, &Match::score); bad != matches.end())
    reject_overflow(work_.probes.stored, probe, work_.gallery, bad->index - work_.gallery.rows.begin);
  std::erase_if(matches, [&](Match match) { return match.score < work_.selection.min_score; });
  if (matches.empty()) return;
  if (plan_.top > 0) {
    const std::unique_lock held = lock(probe);
    keep_best(work_.target.lists.of(probe), matches);
  } else {
    const topk::PairCollector& pairs = work_.target.pairs;
    Index slot = pairs.reserve(probe, std::ssize(matches));
    for (const Match match : matches) pairs.put(slot++, probe, match.index, turned(plan_.measure, match.score));
  }
  matches.clear();
}

}  // namespace rankfold::search
