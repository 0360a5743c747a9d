#pragma once

// The transform of rows that lie in shared memory, which both GPU paths use. A thread takes a few neighbouring outputs
// at a time and keeps their inputs in registers. Neighbouring threads take different rows, so that in a block of many
// short rows a warp meets a boundary all together, and the coarse levels idle whole warps rather than lanes.

#include <algorithm>

#include "kernels/denoise/cuda_shared.cuh"
#include "kernels/denoise/thresholds/cutoffs.hpp"

namespace rankfold::denoise {

/// Coefficients of each band that a thread takes at a time. An odd number spreads a warp over the banks.
inline constexpr int chunk = 5;
/// Kernels built for `any_taps` walk along the filters this many taps at a time.
inline constexpr int tap_group = 8;
inline constexpr int any_taps = 0;
/// Arrays in shared memory start at multiples of this many values, so that they can be copied as packets.
inline constexpr int array_alignment = Packet<float>::size;

/// Shared memory holds fewer than 2^15 samples.
inline constexpr int max_levels_on_chip = 14;

/// Where a level's bands are in a row's part of shared memory. Level 0's approximation is the signal.
struct Level {
  int length;
  int approximation;
  int detail;
  Extension<int> extension;
};

struct Layout {
  Level level[max_levels_on_chip + 1];
  int levels;
  /// How many values a row takes.
  int size;

  /// Approximations alternate between two areas. The details below the finest reuse the signal's room.
  static Layout of(const Recipe& recipe, int samples, int levels, LevelSet details) {
    Layout layout{.levels = levels};
    // Chunks are written whole. With an odd shift they start one place early, and so does each area: windows and
    // chunks of an approximation then start at even places.
    const int lead = shift_of(recipe) % 2;
    const auto aligned = [](Index size) { return static_cast<int>(round_up(size, array_alignment)); };
    const auto room = [&](int length) { return aligned(lead + round_up(length + lead, 2 * chunk)); };
    int areas[2] = {};
    for (int j = 0; j <= levels; ++j) {
      const auto length = static_cast<int>(band_length(recipe, samples, j));
      layout.level[j] = {.length = length, .extension = Extension<int>::of(recipe.boundary, length)};
      if (j > 0) areas[j % 2] = std::max(areas[j % 2], room(length));
    }
    const auto place_detail = [&](int j, int& end) {
      layout.level[j].detail = end;
      if (details.has(j)) end += aligned(round_up(layout.level[j].length, chunk));
    };
    for (int j = 2; j <= levels; ++j) place_detail(j, areas[0]);
    areas[0] = std::max(areas[0], room(samples));
    for (int j = 0; j <= levels; ++j) layout.level[j].approximation = lead + (j % 2 == 0 ? 0 : areas[0]);
    layout.size = areas[0] + areas[1];
    place_detail(1, layout.size);
    return layout;
  }
};

template <class Real>
struct Transform : Layout {
  int taps;
  int shift;
  LevelSet needed;
  LevelSet kept;
  bool keeps_approximation;
  bool shrinks;
  Shrink shrink;
  Filters<Real> filters;

  /// Levels `done` + 1 to `done` + `levels` of a recipe, renumbered from 1, for rows of `samples`.
  static Transform of(const Recipe& recipe, int samples, int done, int levels) {
    const LevelSet needed{needed_details(recipe).bits >> done};
    return {Layout::of(recipe, samples, levels, needed),
            recipe.wavelet.taps(),
            shift_of(recipe),
            needed,
            {kept_details(recipe).bits >> done},
            !recipe.drops_approximation || done + levels < recipe.levels,
            recipe.thresholding.rule != Rule::none,
            recipe.thresholding.shrink,
            Filters<Real>::of(recipe.wavelet)};
  }
};

/// Calls `launch` with a type that holds the length to which kernels unroll this filter, or any_taps.
template <class Launch>
void with_taps(int taps, const Launch& launch) {
  if (taps <= 6) return launch(std::integral_constant<int, 6>{});
  if (taps == 8) return launch(std::integral_constant<int, 8>{});
  launch(std::integral_constant<int, any_taps>{});
}

/// A thread's part in the work on one row: every `workers`-th chunk, from number `worker` on.
template <class Real>
struct Share {
  Place<Real> row;
  int worker;
  int workers;
  /// Whether the row starts at an even place, so that values can be moved in pairs.
  bool paired;
};

/// Reads consecutive values from `start` on. Past the ends they follow `extension`, or just its period.
template <bool Mirrors, int Count, class Real>
__device__ __forceinline__ void read_window(Real (&window)[Count], Place<Real> values, int length, int start,
                                            Extension<int> extension, bool paired) {
  const bool inside = start >= 0 && start + Count <= length;
  if (inside && paired) {
#pragma unroll
    for (int i = 0; i + 1 < Count; i += 2) (values + start + i).load_pair(window[i], window[i + 1]);
    return;
  }
  if (inside) {
#pragma unroll
    for (int i = 0; i < Count; ++i) window[i] = (values + start + i).load();
    return;
  }
  // The extension is followed in addresses, which saves working one out for each value.
  const Extension<unsigned> ends{(values + extension.period).address,
                                 (values + extension.mirror).address + values.address};
  Place<Real> place = values + wrapped(start, extension.period);
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    window[i] = Place<Real>{Mirrors ? min(place.address, ends.mirror - place.address) : place.address}.load();
    place = place + 1;
    if (place.address == ends.period) place = values;
  }
}

template <int Count, class Real>
__device__ __forceinline__ void write_chunk(Place<Real> place, const Real (&values)[Count], bool paired = false) {
  if (paired) {
#pragma unroll
    for (int i = 0; i + 1 < Count; i += 2) (place + i).store_pair(values[i], values[i + 1]);
    return;
  }
#pragma unroll
  for (int i = 0; i < Count; ++i) (place + i).store(values[i]);
}

/// Makes level `j`'s bands from the approximation above, each window of which first goes through `prepare`.
template <int Taps, class Real, class Prepare>
__device__ __forceinline__ void analyse(const Transform<Real>& transform, int j, Share<Real> share, Prepare prepare) {
  constexpr int group = Taps == any_taps ? tap_group : Taps;
  const Level& from = transform.level[j - 1];
  const Level& to = transform.level[j];
  const bool with_detail = transform.needed.has(j);

#pragma unroll 1
  for (int first = share.worker * chunk; first < to.length; first += share.workers * chunk) {
    Real approximation[chunk] = {};
    Real detail[chunk] = {};
#pragma unroll 1
    for (int tap = 0; tap < (Taps == any_taps ? transform.taps : Taps); tap += group) {
      Real window[2 * chunk + group - 2];
      read_window<true>(window, share.row + from.approximation, from.length, 2 * first + tap - transform.shift,
                        from.extension, share.paired);
      prepare(window);
      const auto filter = [&](Real(&sums)[chunk], const Real* taps) {
#pragma unroll
        for (int k = 0; k < group; ++k) {
#pragma unroll
          for (int i = 0; i < chunk; ++i) sums[i] = fma(taps[tap + k], window[2 * i + k], sums[i]);
        }
      };
      filter(approximation, transform.filters.analysis.low);
      if (with_detail) filter(detail, transform.filters.analysis.high);
    }
    write_chunk(share.row + to.approximation + first, approximation);
    if (with_detail) write_chunk(share.row + to.detail + first, detail);
  }
}

/// Level 1, which centres the signal as it reads it. Returns the greatest magnitude that this thread met.
template <int Taps, class Real>
__device__ __forceinline__ Key<Real> analyse_signal(const Transform<Real>& transform, Share<Real> share,
                                                    Centring<Real> centring) {
  Real peak = 0;
  analyse<Taps>(transform, 1, share, [&](auto& window) {
#pragma unroll
    for (Real& value : window) value = centring.centre(value);
#pragma unroll
    for (int i = 0; i < 2 * chunk; ++i) peak = greater_size(peak, window[i]);
  });
  return magnitude_key(peak);
}

/// Adds a band's part to the 2 * chunk outputs that start with pair number `first`.
template <int Taps, class Real, class Edit>
__device__ __forceinline__ void add_band(Real (&sums)[2 * chunk], Place<Real> band, int length, int first,
                                         const Real* filter, int taps, Edit edit) {
  constexpr int pairs = (Taps == any_taps ? tap_group : Taps) / 2;
#pragma unroll 1
  for (int pair = 0; 2 * pair < (Taps == any_taps ? taps : Taps); pair += pairs) {
    Real window[chunk + pairs - 1];
    read_window<false>(window, band, length, first - pair - (pairs - 1), {length}, false);
    edit(window);
#pragma unroll
    for (int k = 0; k < pairs; ++k) {
#pragma unroll
      for (int t = 0; t < 2 * chunk; ++t) {
        sums[t] = fma(filter[2 * (pair + k) + t % 2], window[t / 2 + pairs - 1 - k], sums[t]);
      }
    }
  }
}

/// Makes the approximation above level `j`, each value of which goes through `finish`.
template <int Taps, class Real, class Finish>
__device__ __forceinline__ void synthesise(const Transform<Real>& transform, int j, Share<Real> share, Real cutoff,
                                           Finish finish) {
  const Level& from = transform.level[j];
  const Level& to = transform.level[j - 1];
  const FilterPair<Real>& filters = transform.filters.synthesis;
  const auto shrink = [&](auto& window) {
    if (!transform.shrinks) return;
#pragma unroll
    for (Real& value : window) value = shrunk(value, cutoff, transform.shrink);
  };

#pragma unroll 1
  for (int t = 2 * share.worker * chunk - (transform.shift & 1); t < to.length; t += 2 * share.workers * chunk) {
    const int first = (t + transform.shift) >> 1;
    Real sums[2 * chunk] = {};
    if (j < transform.levels || transform.keeps_approximation) {
      add_band<Taps>(sums, share.row + from.approximation, from.length, first, filters.low, transform.taps,
                     [](auto&) {});
    }
    if (transform.kept.has(j)) {
      add_band<Taps>(sums, share.row + from.detail, from.length, first, filters.high, transform.taps, shrink);
    }
#pragma unroll
    for (Real& value : sums) value = finish(value);
    write_chunk(share.row + to.approximation + t, sums, share.paired);
  }
}

/// Collective: levels 2 and on, with a barrier after each.
template <int Taps, class Real>
__device__ __forceinline__ void analyse_coarser(const Transform<Real>& transform, Share<Real> share) {
#pragma unroll 1
  for (int j = 2; j <= transform.levels; ++j) {
    analyse<Taps>(transform, j, share, [](auto&) {});
    __syncthreads();
  }
}

/// Collective: all levels, back to the signal, with a barrier after each. Level j's cutoff is `cutoffs[j - 1]`.
template <int Taps, class Real>
__device__ __forceinline__ void synthesise_signal(const Transform<Real>& transform, Share<Real> share,
                                                  const Real* cutoffs, Centring<Real> centring, bool with_offset,
                                                  bool valid) {
  const auto cutoff = [&](int j) { return transform.shrinks && transform.kept.has(j) ? cutoffs[j - 1] : Real{0}; };
#pragma unroll 1
  for (int j = transform.levels; j > 1; --j) {
    synthesise<Taps>(transform, j, share, cutoff(j), [](Real value) { return value; });
    __syncthreads();
  }
  if (valid) {
    synthesise<Taps>(transform, 1, share, cutoff(1), [&](Real value) { return centring.restore(value, with_offset); });
  } else {
    const Level& signal = transform.level[0];
#pragma unroll 1
    for (int t = share.worker; t < signal.length; t += share.workers) {
      (share.row + signal.approximation + t).store(quiet_nan<Real>());
    }
  }
  __syncthreads();
}

}  // namespace rankfold::denoise
