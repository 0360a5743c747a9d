#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "core/cpu/parallel.hpp"
#include "core/cpu/simd.hpp"
#include "kernels/topk/lists.hpp"

namespace rankfold::topk {
namespace {

constexpr Index turn_places = Index{1} << 16;

constexpr auto by_rank = [](Match a, Match b) { return ranks_before(a, b); };

constexpr std::size_t most_counted = 64;

/// Each match's place is the number of those that rank before it.
void sort_by_counting(std::span<Match> matches) {
  vectorised([&](auto) {
    constexpr std::size_t lanes = 8;
    double scores[most_counted];
    Index indices[most_counted], places[most_counted];
    for (std::size_t i = 0; i < (matches.size() + lanes - 1) / lanes * lanes; ++i) {
      const Match match = matches[std::min(i, matches.size() - 1)];
      scores[i] = match.score;
      indices[i] = match.index;
    }
    for (std::size_t first = 0; first < matches.size(); first += lanes) {
      Index before[lanes] = {};
      for (const Match other : matches) {
#pragma omp simd
        for (std::size_t i = 0; i < lanes; ++i)
          before[i] += (other.score > scores[first + i]) |
                       ((other.score == scores[first + i]) & (other.index < indices[first + i]));
      }
      std::ranges::copy(before, places + first);
    }
    for (std::size_t i = 0; i < matches.size(); ++i) matches[places[i]] = {scores[i], indices[i]};
  });
}

/// A bucket sort, since comparisons whose outcome cannot be foreseen are what a sort's time goes to.
void sort_by_rank(std::span<Match> matches) {
  constexpr std::size_t few = 12, most = 1 << 14;  // since its room is not in the budget
  if (matches.size() <= most_counted) return sort_by_counting(matches);
  if (matches.size() > most) return std::sort(matches.begin(), matches.end(), by_rank);
  double least = INFINITY, greatest = -INFINITY;
  for (const Match match : matches) {
    least = std::min(least, match.score);
    greatest = std::max(greatest, match.score);
  }
  const double scale = 2 * static_cast<double>(matches.size()) / (greatest - least);
  if (!std::isnormal(scale)) return std::sort(matches.begin(), matches.end(), by_rank);

  const std::vector unsorted(matches.begin(), matches.end());
  std::vector<std::size_t> ends(2 * matches.size() + 2);
  const auto bucket_of = [&](Match match) { return static_cast<Index>((greatest - match.score) * scale); };
  std::size_t fullest = 0;
  for (const Match match : unsorted) fullest = std::max(fullest, ++ends[bucket_of(match) + 1]);
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  for (const Match match : unsorted) matches[ends[bucket_of(match)]++] = match;
  for (std::size_t bucket = 0, begin = 0; fullest > few && begin < matches.size(); begin = ends[bucket++]) {
    const std::span crowd = matches.subspan(begin, ends[bucket] - begin);
    if (crowd.size() > few && !std::ranges::is_sorted(crowd, by_rank)) std::ranges::sort(crowd, by_rank);
  }
  for (std::size_t next = 1; next < matches.size(); ++next) {
    for (std::size_t place = next; place > 0 && ranks_before(matches[place], matches[place - 1]); --place)
      std::swap(matches[place], matches[place - 1]);
  }
}

}  // namespace

void clear(const Cpu& /*cpu*/, Lists lists) {
  for (Index place = 0; place < lists.probes * lists.top; ++place) lists.set(place, empty_place());
}

void merge(const Cpu& cpu, Lists into, Lists from) {
  parallel_for(cpu.threads(), into.probes, turn_places / into.top, [&](Range probes, int) {
    for (Index probe = probes.begin; probe < probes.end; ++probe) merge_into(into.of(probe), from.of(probe), from.top);
  });
}

void keep_best(Lists list, std::span<Match> matches) {
  // So few are put in place one by one faster than they are sorted.
  constexpr Index short_list = 24, few = 4;
  if (list.top <= few || (list.top <= short_list && (matches.size() <= few || matches.size() > most_counted))) {
    for (const Match match : matches) {
      if (!ranks_before(match, list.last())) continue;
      Index place = list.top - 1;
      for (; place > 0 && ranks_before(match, list[place - 1]); --place) list.set(place, list[place - 1]);
      list.set(place, match);
    }
    return;
  }
  const Index count = std::min<Index>(std::ssize(matches), list.top);
  if (std::ssize(matches) > std::max<Index>(2 * count, most_counted)) {
    std::nth_element(matches.begin(), matches.begin() + count, matches.end(), by_rank);
    matches = matches.first(count);
  }
  sort_by_rank(matches);
  merge_into(list, matches, count);
}

}  // namespace rankfold::topk
