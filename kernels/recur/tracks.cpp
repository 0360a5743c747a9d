#include "kernels/recur/tracks.hpp"

#include <algorithm>
#include <numeric>

#include "core/math/philox.hpp"

namespace rankfold::recur {
namespace {

constexpr Index period_limit = Index{1} << 32;

// Each cycle's lanes in the order in which a value visits them. Cycles of one length come together.
std::vector<std::vector<int>> cycles_of(const std::vector<int>& permutation) {
  std::vector<std::vector<int>> cycles;
  std::vector<bool> seen(permutation.size());
  for (int first = 0; first < std::ssize(permutation); ++first) {
    if (seen[first]) continue;
    std::vector<int>& cycle = cycles.emplace_back();
    for (int lane = first; !seen[lane]; lane = permutation[lane]) {
      seen[lane] = true;
      cycle.push_back(lane);
    }
    std::ranges::reverse(cycle);
  }
  std::ranges::stable_sort(cycles, {}, &std::vector<int>::size);
  return cycles;
}

}  // namespace

TrackTables::TrackTables(const Device& device, const std::vector<int>& permutation)
    : period_(philox_words / std::gcd(std::ssize(permutation), philox_words)) {
  std::vector<Slot> slots;
  std::vector<int> slot_of_lane(permutation.size());
  for (const std::vector<int>& cycle : cycles_of(permutation)) {
    const auto start = static_cast<int>(slots.size());
    for (const int lane : cycle) {
      slot_of_lane[lane] = static_cast<int>(slots.size());
      slots.push_back({lane, start, static_cast<int>(cycle.size())});
    }
    period_ = std::lcm(period_, std::ssize(cycle));
    if (period_ > period_limit) period_ = 0;
  }
  slots_ = Buffer(device, slots);
  slot_of_lane_ = Buffer(device, slot_of_lane);
}

std::vector<int> perfect_shuffle(int lanes) {
  std::vector<int> permutation(lanes);
  for (int i = 0; i < lanes; ++i) permutation[i] = i / 2 + i % 2 * (lanes / 2);
  return permutation;
}

}  // namespace rankfold::recur
