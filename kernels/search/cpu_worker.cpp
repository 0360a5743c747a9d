#include "kernels/search/cpu_worker.hpp"

#include "core/simd.hpp"
#include "kernels/search/common.hpp"

namespace rankfold::search {
namespace {

using topk::Match, topk::PrefilteredProbe, topk::Survivor;

constexpr int lanes = WideRows::lanes;
/// With this many survivors for each row, it is faster to widen every row once than to read it for each probe.
constexpr Index dense_survivors = 6;
constexpr Index spare_survivors = 16;

void drop_below_threshold(PrefilteredProbe& line) {
  std::erase_if(line.survivors, [&](Survivor pair) { return pair.upper < line.pruning_threshold; });
}

/// The rank is from 1 for the greatest.
float ranked_lower_bound(std::vector<Survivor>& survivors, Index rank) {
  // Comparing all with all takes no branch, which for so few is what costs.
  constexpr int few = 64;
  if (survivors.size() > few) {
    std::ranges::nth_element(survivors, survivors.begin() + rank - 1, std::greater(), &Survivor::lower);
    return survivors[rank - 1].lower;
  }
  float ranked = -INFINITY;
  vectorised([&](auto) {
    float lowers[few];
    int reaching[few] = {};
    std::fill(std::ranges::transform(survivors, lowers, &Survivor::lower).out, lowers + few, -INFINITY);
    for (const Survivor other : survivors) {
#pragma omp simd
      for (int i = 0; i < few; ++i) reaching[i] += other.lower >= lowers[i];
    }
    float best = -INFINITY;
#pragma omp simd reduction(max : best)
    for (int i = 0; i < few; ++i) best = std::max(best, reaching[i] >= static_cast<int>(rank) ? lowers[i] : -INFINITY);
    ranked = best;
  });
  return ranked;
}

}  // namespace

void Worker::take_turn(Range probes, Range rows, const topk::QuantisedCodes& codes) {
  lines_.resize(probes.size());
  least_keys_.resize(probes.size());
  const auto line_of = [&](Index probe) -> PrefilteredProbe& { return lines_[probe - probes.begin]; };
  for (Index probe = probes.begin; probe < probes.end; ++probe) {
    const std::unique_lock held = lock(probe);
    PrefilteredProbe& line = line_of(probe);
    line.pruning_threshold = pruning_threshold_for(probe, least_keys_[probe - probes.begin] = least_key(probe));
    if (!work_.waiting.empty())
      line.pruning_threshold = std::max(line.pruning_threshold, work_.waiting[probe].pruning_threshold);
    line.crowd = plan_.top > 0 ? 2 * plan_.top + spare_survivors : rows.size() + 1;
  }
  const auto narrow_down = [&](Index line) {
    drop_passed_over(probes.begin + line, rows, lines_[line]);
    thin(lines_[line]);
  };
  const topk::Prefiltering into{lines_, plan_.top == 1 && !work_.selection.passes_over_any(), narrow_down};
  if (const std::span wide = work_.probes.wide; wide.empty()) {
    topk::prefilter(work_.probes.codes, probes.begin, codes, rows.size(), plan_.dims, into);
  } else {
    prefilter_stored(plan_.measure, wide.subspan(probes.begin, probes.size()), work_.gallery, rows, least_keys_, into);
  }

  Index left = 0;
  for (Index probe = probes.begin; probe < probes.end; ++probe) {
    narrow_down(probe - probes.begin);
    wait_or_list(probe, rows, line_of(probe));
    left += std::ssize(line_of(probe).survivors);
  }
  if (left >= dense_survivors * rows.size()) compute_row_by_row(probes, rows);
  for (Index probe = probes.begin; probe < probes.end; ++probe) {
    list(probe, rows.begin, line_of(probe).survivors);
    line_of(probe).survivors.clear();
  }
  compute_listed();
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

/// Only turns whose survivors wait can have the same list.
std::unique_lock<std::mutex> Worker::lock(Index probe) {
  return work_.waiting.empty() ? std::unique_lock<std::mutex>()
                               : std::unique_lock(work_.locks[probe % work_.locks.size()]);
}

double Worker::least_key(Index probe) const {
  return std::max(plan_.top > 0 ? work_.target.lists.of(probe).last().score : -INFINITY, work_.selection.min_score);
}

float Worker::pruning_threshold_for(Index probe, double key) const {
  const PreparedProbes& probes = work_.probes;
  return probes.wide.empty() ? probes.frame.pruning_threshold_for(key, probes.terms[probe]) : topk::rounded_down(key);
}

void Worker::thin(PrefilteredProbe& line) const {
  std::vector<Survivor>& survivors = line.survivors;
  drop_below_threshold(line);
  if (plan_.top > 0 && std::ssize(survivors) > plan_.top) {
    line.pruning_threshold = std::max(line.pruning_threshold, ranked_lower_bound(survivors, plan_.top));
    drop_below_threshold(line);
  }
  line.crowd = std::max(std::ssize(survivors), plan_.top) * 3 / 2 + spare_survivors;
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
  drop_below_threshold(line);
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
  compute_keys(plan_.measure, plan_.dims, work_.probes.stored, work_.gallery, listed_);
  std::vector<Match>& matches = matches_.front();
  for (std::size_t i = 0; i < listed_.size(); ++i) {
    matches.push_back({listed_[i].key, work_.gallery.rows.begin + listed_[i].row});
    if (i + 1 == listed_.size() || listed_[i + 1].probe != listed_[i].probe) deliver(listed_[i].probe, matches);
  }
  work_.computed += std::ssize(listed_);
  listed_.clear();
}

/// Takes all lines' survivors.
void Worker::compute_row_by_row(Range probes, Range rows) {
  const Index runs = ceil_div(rows.size(), lanes);
  wanted_.assign(probes.size() * runs, 0);
  wide_probes_.resize(probes.size());
  matches_.resize(probes.size());
  for (Index line = 0; line < probes.size(); ++line) {
    for (const Survivor pair : lines_[line].survivors)
      wanted_[line * runs + pair.row / lanes] |= 1U << pair.row % lanes;
    work_.computed += std::ssize(lines_[line].survivors);
    lines_[line].survivors.clear();
    wide_probes_[line].load(plan_.measure, plan_.dims, work_.probes.stored, probes.begin + line);
  }
  for (Index run = 0; run < runs; ++run) {
    const Index first = rows.begin + run * lanes;
    wide_rows_.load(work_.gallery, {first, std::min(first + lanes, rows.end)});
    for (Index line = 0; line < probes.size(); ++line) {
      const unsigned wanted = wanted_[line * runs + run];
      if (wanted == 0) continue;
      const WideRows::Keys keys = wide_rows_.keys(wide_probes_[line]);
      for (int lane = 0; lane < lanes; ++lane) {
        if (wanted >> lane & 1 && keys[lane] >= least_keys_[line])
          matches_[line].push_back({keys[lane], work_.gallery.rows.begin + first + lane});
      }
    }
  }
  for (Index line = 0; line < probes.size(); ++line) deliver(probes.begin + line, matches_[line]);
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
