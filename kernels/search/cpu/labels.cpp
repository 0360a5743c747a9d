#include <algorithm>
#include <numeric>

#include "kernels/search/members.hpp"

namespace rankfold::search {

std::vector<LabelRun> sort_by_label(const Cpu& /*cpu*/, topk::Labels labels, std::span<Index> rows,
                                    Scratch /*scratch*/) {
  const auto label_of = [labels](Index row) { return labels[row]; };
  const auto [of_least, of_greatest] = std::ranges::minmax(rows, {}, label_of);
  const Index least = labels[of_least];
  // Labels are mostly few, and then are counted.
  if (const auto spread = static_cast<std::uint64_t>(labels[of_greatest]) - least; spread > 2 * rows.size()) {
    std::ranges::stable_sort(rows, {}, label_of);
  } else if (spread > 0) {
    std::vector<Index> starts(spread + 1);
    for (const Index row : rows) ++starts[labels[row] - least];
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), Index{0});
    for (const Index row : std::vector(rows.begin(), rows.end())) rows[starts[labels[row] - least]++] = row;
  }
  std::vector<LabelRun> runs;
  for (Index place = 0; place < std::ssize(rows); ++place) {
    const Index label = labels[rows[place]];
    if (runs.empty() || runs.back().label != label) runs.push_back({label, {place, place}});
    ++runs.back().places.end;
  }
  return runs;
}

}  // namespace rankfold::search
