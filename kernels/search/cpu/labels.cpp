#include <algorithm>
#include <numeric>

#include "kernels/search/members.hpp"

namespace rankfold::search {

std::vector<LabelRun> sort_by_label(const Cpu& /*cpu*/, topk::Labels labels, std::span<Index> numbers,
                                    Scratch /*scratch*/) {
  const auto label_of = [labels](Index row) { return labels[row]; };
  const auto [of_least, of_greatest] = std::ranges::minmax(numbers, {}, label_of);
  const Index least = labels[of_least];
  // Labels are mostly few, and then are counted.
  if (const auto spread = static_cast<std::uint64_t>(labels[of_greatest]) - least; spread > 2 * numbers.size()) {
    std::ranges::stable_sort(numbers, {}, label_of);
  } else if (spread > 0) {
    std::vector<Index> starts(spread + 1);
    for (const Index row : numbers) ++starts[labels[row] - least];
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), Index{0});
    for (const Index row : std::vector(numbers.begin(), numbers.end())) numbers[starts[labels[row] - least]++] = row;
  }
  std::vector<LabelRun> runs;
  for (Index place = 0; place < std::ssize(numbers); ++place) {
    const Index label = labels[numbers[place]];
    if (runs.empty() || runs.back().label != label) runs.push_back({label, {place, place}});
    ++runs.back().places.end;
  }
  return runs;
}

}  // namespace rankfold::search
