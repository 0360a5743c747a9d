#include <algorithm>

#include "core/parallel.hpp"
#include "kernels/topk/lists.hpp"

namespace rankfold::topk {
namespace {

constexpr Index turn_places = Index{1} << 16;

/// Merges `count` sorted matches into one probe's list, in place and from the back.
template <class Sorted>
void merge_into(Lists list, const Sorted& fresh, Index count) {
  Index kept = list.top;
  for (Index place = kept + count - 1; count > 0; --place) {
    const bool own_is_last = kept > 0 && ranks_before(fresh[count - 1], list[kept - 1]);
    const Match last = own_is_last ? list[--kept] : fresh[--count];
    if (place < list.top) list.set(place, last);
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
  const Index count = std::min<Index>(std::ssize(matches), list.top);
  const auto by_rank = [](Match a, Match b) { return ranks_before(a, b); };
  std::nth_element(matches.begin(), matches.begin() + count, matches.end(), by_rank);
  std::sort(matches.begin(), matches.begin() + count, by_rank);
  merge_into(list, matches, count);
}

}  // namespace rankfold::topk
