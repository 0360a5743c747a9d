#include <algorithm>
#include <vector>

#include "core/cpu/parallel.hpp"
#include "core/math/floats.hpp"
#include "kernels/topk/cpu_sorting_network.hpp"
#include "kernels/topk/lists.hpp"

namespace rankfold::topk {
namespace {

constexpr Index turn_places = Index{1} << 16;

constexpr auto by_rank = [](Match a, Match b) { return ranks_before(a, b); };

/// No more matches are sorted by keys, since their room is not in the budget.
constexpr Index most_keys = 1 << 14;

/// Fills the list with the best of the matches. A key holds most of a score's bits, and then the match's place.
void fill_by_keys(Lists list, std::span<const Match> matches) {
  constexpr Index line = 64 / sizeof(Index);
  const Index count = std::ssize(matches);
  thread_local std::vector<Index> room;
  room.resize(std::max<Index>(std::ssize(room), count + 2 * line));
  Index* keys = room.data() + -reinterpret_cast<std::uintptr_t>(room.data()) / sizeof(Index) % line;
  vectorised([&]<Isa isa>(IsaTag<isa>) {
    std::fill_n(keys + count, line, INT64_MAX);
    for (Index i = 0; i < count; ++i) keys[i] = (ordered_key(0.0 - matches[i].score) & -most_keys) | i;
    SortingNetwork<isa>::sort({keys, keys + round_up(count, SortingNetwork<isa>::width)});
  });
  const auto match_of = [matches](Index key) { return matches[key & (most_keys - 1)]; };
  const auto before = [match_of](Index a, Index b) { return ranks_before(match_of(a), match_of(b)); };
  const Index kept = std::min(count, list.top);
  for (Index first = 0, end = 1; first < kept; first = end++) {
    while (end < count && ((keys[end] ^ keys[first]) & -most_keys) == 0) ++end;
    if (!std::is_sorted(keys + first, keys + end, before)) std::sort(keys + first, keys + end, before);
  }
  for (Index place = 0; place < kept; ++place) list.set(place, match_of(keys[place]));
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
  constexpr Index short_list = 24, few = 4, many = 256;
  if (list.top <= few || (list.top <= short_list && (matches.size() <= few || matches.size() > many))) {
    for (const Match match : matches) {
      if (!ranks_before(match, list.last())) continue;
      Index place = list.top - 1;
      for (; place > 0 && ranks_before(match, list[place - 1]); --place) list.set(place, list[place - 1]);
      list.set(place, match);
    }
    return;
  }
  const auto is_real = [](Index index) { return index >= 0; };
  const Index filled =
      list.indices[0] < 0 ? 0 : std::partition_point(list.indices, list.indices + list.top, is_real) - list.indices;
  if (const Index all = filled + std::ssize(matches); all <= most_keys && filled <= 16 * std::ssize(matches)) {
    if (filled == 0) return fill_by_keys(list, matches);
    // Sorting the list again costs less than a merge, whose branches cannot be foreseen.
    thread_local std::vector<Match> both;
    both.resize(std::max(std::ssize(both), all));
    for (Index place = 0; place < filled; ++place) both[place] = list[place];
    std::ranges::copy(matches, both.begin() + filled);
    return fill_by_keys(list, std::span(both).first(all));
  }
  const Index count = std::min<Index>(std::ssize(matches), list.top);
  std::ranges::nth_element(matches, matches.begin() + count, by_rank);
  std::ranges::sort(matches.first(count), by_rank);
  merge_into(list, matches, count);
}

}  // namespace rankfold::topk
