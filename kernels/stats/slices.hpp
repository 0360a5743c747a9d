#pragma once

// The quantiles of one whole slice, by a team: one CPU thread, a warp, or a CUDA block.
//
//     lane()               which of its threads this is
//     keys_of(...)         a function that shows its argument this thread's keys
//     min(Word)            over the team
//     narrow(keys, among)  takes an Among to one key, or to one that several share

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

/// The wanted key has `rank` before it among the `count` from `first` to `first + width`.
template <class Word>
struct Among {
  Word first, width;
  unsigned rank, count;

  RANKFOLD_HD bool is_narrow() const { return count <= 1 || width == 0; }
};

/// For a team with `select_bins` counts: `clear()` and `count(bin)` them, and `locate(rank)` its Bin.
template <class Word, class Keys, class Team>
RANKFOLD_HD void narrow_by_bins(const Keys& for_each_key, Among<Word>& among, Team& team) {
  while (!among.is_narrow()) {
    const int bits = 64 - exact::leading_zeros(among.width), shift = bits > select_bits ? bits - select_bits : 0;
    team.clear();
    for_each_key([&, first = among.first, width = among.width](Word key) {
      if (key - first <= width) team.count(static_cast<unsigned>((key - first) >> shift));
    });
    const Bin bin = team.locate(among.rank);
    const Word skipped = Word{bin.number} << shift, most = (Word{1} << shift) - 1;
    among = {among.first + skipped, among.width - skipped < most ? among.width - skipped : most,
             among.rank - bin.before, bin.count};
  }
}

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
  const auto extent = [&]() -> quantile::Interval {
    using Real = std::conditional_t<sizeof(Stored) == sizeof(float), float, double>;
    if constexpr (sizeof(Stored) == sizeof(Real)) {
      // The sums have it already, though perhaps with the wrong zero.
      const auto key_of = [&](double value) { return keys.keying.key_of(bits_as<Stored>(static_cast<Real>(value))); };
      if (job.values.values.dtype == dtype_of<Real>)
        return {key_of(-(from_ordered_key(job.sums.keys[2 * state + 1]) + 0.0)),
                key_of(from_ordered_key(job.sums.keys[2 * state]) + 0.0)};
    }
    return least_from(static_cast<Word>(keys.finite.first), static_cast<Word>(keys.finite.last), ~Word{0});
  };
  const quantile::Interval all = extent();
  for (int i = 0; i < job.share_count; ++i) {
    double found = quiet_nan<double>();
    if (finite > 0) {
      const quantile::Place place(job.shares[i], finite);
      Among<Word> among{static_cast<Word>(all.first), static_cast<Word>(all.last - all.first),
                        static_cast<unsigned>(place.below), static_cast<unsigned>(finite)};
      team.narrow(for_each_key, among);
      const quantile::Interval pair = least_from(among.first, among.first + among.width + 1, 0);
      const bool is_same = place.above == place.below || among.rank + 1 < among.count;
      const auto value_of = [&](quantile::Key key) {
        return keys.keying.value_of(static_cast<Word>(key), job.values.values.dtype);
      };
      found = place.between(value_of(pair.first), value_of(is_same ? pair.first : pair.last));
    }
    if (team.lane() == 0) job.found[state * job.share_count + i] = found;
  }
}

}  // namespace rankfold::stats
