#include <algorithm>

#include "core/parallel.hpp"
#include "kernels/topk/lists.hpp"

namespace rankfold::topk {
namespace {

constexpr Index turn_places = Index{1} << 16;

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
  constexpr Index short_list = 24;
  if (list.top <= short_list) {
    for (const Match match : matches) {
      if (!ranks_before(match, list.last())) continue;
      Index place = list.top - 1;
      for (; place > 0 && ranks_before(match, list[place - 1]); --place) list.set(place, list[place - 1]);
      list.set(place, match);
    }
    return;
  }
  const Index count = std::min<Index>(std::ssize(matches), list.top);
  const auto by_rank = [](Match a, Match b) { return ranks_before(a, b); };
  std::nth_element(matches.begin(), matches.begin() + count, matches.end(), by_rank);
  std::sort(matches.begin(), matches.begin() + count, by_rank);
  merge_into(list, matches, count);
}

}  // namespace rankfold::topk
