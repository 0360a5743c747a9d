#include "kernels/search/cpu/dense.hpp"

#include <bit>

namespace rankfold::search {
namespace {

constexpr int lanes = Lanes::count;
constexpr Index most_held_pairs = 1024;
/// Each holds matches, so more would take room that is not in the budget.
constexpr std::size_t most_contests = 64;

/// So many matches are gathered before they are delivered: each delivery raises the bar, but sorts the whole list.
Index most_held_matches(Index top) {
  return top > 0 ? std::max(top / 2, std::min(2 * top - 2, most_held_pairs)) : most_held_pairs;
}

}  // namespace

void DensePairs::Contest::raise_bar(Measure measure, topk::Match raised, Index next_row) {
  bar = raised;
  const bool ties_lose = bar.index < next_row;
  const double best = measure == Measure::ip ? INFINITY : measure == Measure::cosine ? 1 : 0;
  const double of_zeros = key_of<false>(measure, 0, 0, 0);
  const bool is_zero = probe.squares == 0 && (is_cosine(measure) || (measure == Measure::ip && is_coarse));
  const double most = is_zero ? of_zeros : best;
  if (bar.score > most || (ties_lose && bar.score == most)) {
    least_score = INFINITY;
  } else if (measure == Measure::l2) {
    least_score = std::max(least_score, -(bar.score * bar.score * (1 + 0x1p-48) + 0x1p-1000));
  } else if (!is_cosine(measure)) {
    least_score = ties_lose ? std::nextafter(bar.score, INFINITY) : bar.score;
  } else if (ties_lose && bar.score == of_zeros) {
    least_score = is_coarse ? 0x1p-600 : 0;
  } else if (const double cosine = bar.score - of_zeros; cosine > -1 + 0x1p-40) {
    least_score = (cosine - 0x1p-40) * std::sqrt(probe.squares);
  }
}

template <Isa isa, bool l2>
class DensePairs::Sweep {
 public:
  Sweep(const Plan& plan, Panel& panel, const Deliver& deliver)
      : plan_(plan), gallery_(panel.vectors), deliver_(deliver), panel_(panel) {
    std::ranges::fill(panel_.factors.at, l2 ? -1 : 1);
  }

  void run(std::span<Contest> contests, Range rows) {
    constexpr int at_once = Registers<isa>::probes_at_once;
    for (Contest& contest : contests) deliver(contest, rows.begin);
    Index open = std::ssize(contests);
    for (Index first = rows.begin; first < rows.end; first += lanes) {
      panel_.load<isa>(plan_.measure, {first, std::min(first + lanes, rows.end)});
      if (std::exchange(has_decided_, false))
        open = std::partition(contests.begin(), contests.begin() + open, std::not_fn(&Contest::is_decided)) -
               contests.begin();
      if (open == 0 && !is_float(gallery_.dtype)) break;  // integers need no check
      // An overflow is an error even where it could not win.
      const Index count = panel_.is_tame ? open : std::ssize(contests);
      Index done = 0;
      for (; done + at_once <= count; done += at_once) meet<at_once>(&contests[done]);
      for (; done < count; ++done) meet<1>(&contests[done]);
    }
    for (Contest& contest : contests) {
      if (!contest.matches.empty()) deliver_(contest.number, contest.matches);
    }
  }

 private:
  template <int count>
  void meet(Contest* contests) {
    const double* probes[count];
    for (int i = 0; i < count; ++i) probes[i] = contests[i].probe.values.data();
    Lanes sums[count];
#pragma GCC unroll 4
    for (int i = 0; i < count; ++i) {
#pragma omp simd
      for (int lane = 0; lane < lanes; ++lane) sums[i].at[lane] = 0;
    }
    unsigned chosen[count];
    Registers<isa>::template add_up<l2>(panel_.values, probes, sums);
    for (int i = 0; i < count; ++i)
      chosen[i] = Registers<isa>::reaching(sums[i], panel_.factors, contests[i].least_score);
    for (int i = 0; i < count; ++i) {
      if (!panel_.is_tame || !(contests[i].probe.squares < tame_squares)) chosen[i] = ~0U;
      if (chosen[i] != 0) take(contests[i], sums[i], chosen[i] & ((1U << panel_.rows.size()) - 1));
    }
  }

  [[gnu::noinline]] void take(Contest& contest, const Lanes& sums, unsigned chosen) {
    for (; chosen != 0; chosen &= chosen - 1) {
      const int lane = std::countr_zero(chosen);
      const topk::Match match{key_of<l2>(plan_.measure, sums.at[lane], panel_.squares.at[lane], contest.probe.squares),
                              gallery_.rows.begin + panel_.rows.begin + lane};
      if (ranks_before(match, contest.bar)) {
        contest.matches.push_back(match);
      } else if (l2) {  // many sums have one root
        contest.least_score = std::max(contest.least_score, std::nextafter(-sums.at[lane], INFINITY));
      }
    }
    if (std::ssize(contest.matches) > most_held_matches(plan_.top)) deliver(contest, panel_.rows.end);
  }

  [[gnu::noinline]] void deliver(Contest& contest, Index next_row) {
    contest.raise_bar(plan_.measure, deliver_(contest.number, contest.matches), gallery_.rows.begin + next_row);
    has_decided_ |= contest.is_decided();
  }

  const Plan& plan_;
  const Vectors& gallery_;
  const Deliver& deliver_;
  Panel& panel_;
  bool has_decided_ = false;
};

void DensePairs::compute(std::span<const Index> probes, Range rows, const Deliver& deliver) {
  for (; !probes.empty(); probes = probes.subspan(std::min(probes.size(), most_contests))) {
    const std::size_t count = std::min(probes.size(), most_contests);
    contests_.resize(std::max(contests_.size(), count));
    const std::span contests = std::span(contests_).first(count);
    for (std::size_t i = 0; i < count; ++i) {
      contests[i].number = probes[i];
      contests[i].least_score = -INFINITY;
      contests[i].matches.reserve(most_held_matches(plan_.top) + lanes);
      contests[i].is_coarse = probes_.dtype != DType::float64 && panel_.vectors.dtype != DType::float64;
      contests[i].probe.load(plan_.measure, plan_.dims, probes_, probes[i]);
    }
    vectorised([&]<Isa isa>(IsaTag<isa>) {
      is_l2(plan_.measure) ? Sweep<isa, true>(plan_, panel_, deliver).run(contests, rows)
                           : Sweep<isa, false>(plan_, panel_, deliver).run(contests, rows);
    });
  }
}

}  // namespace rankfold::search
