#pragma once

// The quantiles of one whole slice, by a team: one CPU thread, a warp, or a CUDA block.
//
//     lane()               which of its threads this is
//     keys_of(...)         a function that shows its argument this thread's keys
//     min(Word)            over the team
//     clear(), count(bin)  of 2^bits counts that the team shares
//     locate(rank)         the Bin that holds that rank

#include "kernels/quantile/place.hpp"
#include "kernels/quantile/table.hpp"
#include "kernels/stats/cells.hpp"

namespace rankfold::stats {

inline constexpr int select_bits = 8, select_bins = 1 << select_bits;

struct Bin {
  unsigned number, before, count;
};

template <class Stored>
struct SliceKeys {
  using Word = quantile::WordFor<Stored>;

  quantile::Keying<Word> keying;
  quantile::Interval finite;
};

template <class Stored, class Team>
RANKFOLD_HD void select_in_slice(const Selecting& job, const SliceKeys<Stored>& keys, Index state, Team& team) {
  using Word = quantile::WordFor<Stored>;
  const Segment slice = job.slices[state / job.sums.cells];
  const Stored* values =
      static_cast<const Stored*>(job.values.values.data) + state % job.sums.cells * job.values.pitch + slice.begin;
  const auto for_each_key = team.keys_of(values, slice.count, keys.keying);
  // Keys on the wrong side wrap round to large differences.
  const auto least_from = [&](Word first, Word second, Word flip) {
    Word to_first = ~Word{0}, to_second = ~Word{0};
    for_each_key([&](Word key) {
      const Word one = key - first, other = (key ^ flip) - (second ^ flip);
      to_first = one < to_first ? one : to_first;
      to_second = other < to_second ? other : to_second;
    });
    const Word found = first + team.min(to_first);
    return quantile::Interval{found, static_cast<Word>(((second ^ flip) + team.min(to_second)) ^ flip)};
  };

  const Index finite = job.sums.finite(state, slice.count);
  const quantile::Interval all =
      least_from(static_cast<Word>(keys.finite.first), static_cast<Word>(keys.finite.last), ~Word{0});
  for (int i = 0; i < job.share_count; ++i) {
    double found = quiet_nan<double>();
    if (finite > 0) {
      const quantile::Place place(job.shares[i], finite);
      auto first = static_cast<Word>(all.first), width = static_cast<Word>(all.last - all.first);
      auto rank = static_cast<unsigned>(place.below), among = static_cast<unsigned>(finite);
      while (among > 1 && width > 0) {
        const int bits = 64 - exact::leading_zeros(width), shift = bits > Team::bits ? bits - Team::bits : 0;
        team.clear();
        for_each_key([&](Word key) {
          if (key - first <= width) team.count(static_cast<unsigned>((key - first) >> shift));
        });
        const Bin bin = team.locate(rank);
        rank -= bin.before;
        among = bin.count;
        const Word skipped = Word{bin.number} << shift, most = (Word{1} << shift) - 1;
        first += skipped;
        width = width - skipped < most ? width - skipped : most;
      }
      const quantile::Interval pair = least_from(first, first + width + 1, 0);
      const bool is_same = place.above == place.below || rank + 1 < among;
      const auto value_of = [&](quantile::Key key) {
        return keys.keying.value_of(static_cast<Word>(key), job.values.values.dtype);
      };
      found = place.between(value_of(pair.first), value_of(is_same ? pair.first : pair.last));
    }
    if (team.lane() == 0) job.found[state * job.share_count + i] = found;
  }
}

}  // namespace rankfold::stats
