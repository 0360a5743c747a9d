#pragma once

// The pruning thresholds and survivors of some probes, each of which has a vector lane.
//
// Method: the K-th greatest of the maxima of 4 K groups of lower bounds is a pruning threshold that about 1.15 K pairs
// reach. It is found by bisection, for all lanes at once, so that no branch depends on a single pair.

#include <array>
#include <bit>
#include <numeric>

#include "core/math/floats.hpp"
#include "kernels/search/cpu/lanes.hpp"
#include "kernels/search/cpu/steps.hpp"

namespace rankfold::search {

template <Isa isa, int lanes>
class Contenders {
 public:
  struct alignas(lanes * sizeof(float)) Floats {
    float at[lanes];
  };

  /// The upper bounds of a batch. Of n bundles, the first has the rows 0, n, 2 n and so on, so that rows that are alike
  /// and adjacent do not hide each other.
  template <int size>
  struct Bundles {
    struct Hit {
      const Floats* uppers;
      int row;
      unsigned chosen;
    };

    explicit Bundles(Index rows) : uppers(rows), greatest(rows / size), open(rows / size), hits(rows) {}

    std::vector<Floats> uppers, greatest;
    std::vector<int> open;
    std::vector<Hit> hits;
  };

  /// `rank` lower bounds make a pruning threshold. With 0 none is raised.
  Contenders(Index rank, Index groups) : rank_(static_cast<int>(rank)), maxima_(groups) { restart(); }

  /// No lane has a probe.
  void restart() {
    std::ranges::fill(pruning_thresholds.at, NAN);
    for (Floats& group : maxima_) std::ranges::fill(group.at, -INFINITY);
    std::ranges::fill(counts_, 0);
    survivors_.clear();
  }

  /// For the greatest lower bound of each group of rows. Any way to group them is right.
  std::span<Floats> maxima() { return maxima_; }

  /// Raises the pruning thresholds to what the maxima allow, and drops the survivors that are below them.
  void raise() {
    if (rank_ == 0 || rank_ > std::ssize(maxima_)) return;
    const Floats ranked = rank_ <= most_sifted ? sifted_maxima() : bisected_maxima();
#pragma omp simd
    for (int lane = 0; lane < lanes; ++lane) {
      const float before = pruning_thresholds.at[lane], lower = ranked.at[lane];
      pruning_thresholds.at[lane] = lower > before ? lower : before;
    }
    drop_the_pruned();
  }

  /// Gives up each lane that would then have more than `most` survivors, and returns a bit for it.
  template <int size>
  unsigned admit(Bundles<size>& bundles, Range rows, Index most) {
    unsigned crowded = 0;
    Counts counts = find_hits(bundles, rows);
    if (std::ranges::max(counts) > most) {
      raise();
      counts = find_hits(bundles, rows);
      for (int lane = 0; lane < lanes; ++lane) {
        if (counts[lane] <= most) continue;
        pruning_thresholds.at[lane] = NAN;
        crowded |= 1U << lane;
      }
      drop_the_pruned();
      counts = find_hits(bundles, rows);
    }
    counts_ = counts;
    std::size_t place = survivors_.size();
    survivors_.resize(std::reduce(counts.begin(), counts.end()));
    // One loop for all the bits, whose only branch is its end.
    for (auto hit = bundles.hits.begin(); place < survivors_.size(); ++place) {
      const int lane = std::countr_zero(hit->chosen);
      survivors_[place] = {lane, hit->row, hit->uppers->at[lane]};
      hit->chosen &= hit->chosen - 1;
      hit += hit->chosen == 0;
    }
    return crowded;
  }

  /// Probe by probe.
  void list(Index first_probe, std::vector<ScatteredPair>& into) const {
    std::size_t places[lanes];
    std::exclusive_scan(counts_.begin(), counts_.end(), places, into.size());
    into.resize(into.size() + survivors_.size());
    for (const auto [lane, row, upper] : survivors_) into[places[lane]++] = {static_cast<int>(first_probe + lane), row};
  }

  /// NaN in a lane that wants no pairs.
  Floats pruning_thresholds;

 private:
  using Counts = std::array<int, lanes>;
  static constexpr int most_sifted = 8;

  struct Survivor {
    int lane, row;
    float upper;
  };

  static void add_bits(unsigned chosen, Counts& counts) {
#pragma omp simd
    for (int lane = 0; lane < lanes; ++lane) counts[lane] += static_cast<int>(chosen >> lane & 1);
  }

  /// Lists the rows that survive in some lane, and returns how many survivors each lane has with them.
  template <int size>
  Counts find_hits(Bundles<size>& bundles, Range rows) const {
    const Index count = ceil_div(rows.size(), size);
    const Floats least = pruning_thresholds;
    std::size_t open = 0, hits = 0;
    for (int bundle = 0; bundle < count; ++bundle) {
      bundles.open[open] = bundle;
      open += lanes_reaching<isa>(bundles.greatest[bundle].at, least.at) != 0;
    }
    for (const int bundle : std::span(bundles.open).first(open)) {
      for (int i = 0; i < size; ++i) {
        const Floats& uppers = bundles.uppers[bundle * size + i];
        const unsigned chosen = lanes_reaching<isa>(uppers.at, least.at);
        bundles.hits[hits] = {&uppers, static_cast<int>(rows.begin + bundle + i * count), chosen};
        hits += chosen != 0;
      }
    }
    Counts counts = counts_;
#pragma GCC unroll 1
    for (std::size_t hit = 0; hit < hits; ++hit) add_bits(bundles.hits[hit].chosen, counts);
    return counts;
  }

  void drop_the_pruned() {
    std::size_t kept = 0;
    for (const Survivor pair : survivors_) {
      const bool stays = pair.upper >= pruning_thresholds.at[pair.lane];
      survivors_[kept] = pair;
      kept += stays;
      counts_[pair.lane] -= !stays;
    }
    survivors_.resize(kept);
  }

  /// In each lane, the maximum of this rank. Each sinks through the greatest so far.
  Floats sifted_maxima() const {
    Floats greatest[most_sifted];
    for (Floats& place : std::span(greatest, rank_)) std::ranges::fill(place.at, -INFINITY);
    for (Floats sinking : maxima_) {
      for (Floats& place : std::span(greatest, rank_)) {
#pragma omp simd
        for (int lane = 0; lane < lanes; ++lane) {
          const float a = place.at[lane], b = sinking.at[lane];
          place.at[lane] = a > b ? a : b;
          sinking.at[lane] = b < a ? b : a;
        }
      }
    }
    return greatest[rank_ - 1];
  }

  /// In each lane, a number that `rank_` maxima reach, and not many more.
  Floats bisected_maxima() const {
    Floats least = maxima_[0], greatest = least;
    for (const Floats& group : maxima_) {
#pragma omp simd
      for (int lane = 0; lane < lanes; ++lane) {
        least.at[lane] = group.at[lane] < least.at[lane] ? group.at[lane] : least.at[lane];
        greatest.at[lane] = group.at[lane] > greatest.at[lane] ? group.at[lane] : greatest.at[lane];
      }
    }
    int low[lanes], high[lanes];
#pragma omp simd
    for (int lane = 0; lane < lanes; ++lane) {
      low[lane] = reordered(bits_as<int>(least.at[lane]));
      high[lane] = reordered(bits_as<int>(greatest.at[lane])) + 1;
    }
    for (int unsettled = 1; unsettled != 0;) {
      int middle[lanes], reaching[lanes] = {};
      Floats trial;
#pragma omp simd
      for (int lane = 0; lane < lanes; ++lane) {
        middle[lane] = (low[lane] & high[lane]) + ((low[lane] ^ high[lane]) >> 1);
        trial.at[lane] = bits_as<float>(reordered(middle[lane]));
      }
      for (const Floats& group : maxima_) {
#pragma omp simd
        for (int lane = 0; lane < lanes; ++lane) reaching[lane] += group.at[lane] >= trial.at[lane];
      }
      unsettled = 0;
#pragma omp simd reduction(| : unsettled)
      for (int lane = 0; lane < lanes; ++lane) {
        low[lane] = reaching[lane] >= rank_ ? middle[lane] : low[lane];
        const int next = reaching[lane] < rank_ ? middle[lane] : high[lane];
        high[lane] = ((reaching[lane] >= rank_) & (reaching[lane] <= rank_ + rank_ / 16)) ? low[lane] + 1 : next;
        unsettled |= high[lane] > low[lane] + 1;
      }
    }
#pragma omp simd
    for (int lane = 0; lane < lanes; ++lane) least.at[lane] = bits_as<float>(reordered(low[lane]));
    return least;
  }

  int rank_;
  std::vector<Floats> maxima_;
  std::vector<Survivor> survivors_;
  Counts counts_{};
};

}  // namespace rankfold::search
