#pragma once

// How a window of a row, with its halos and each level's details, lies in shared memory.

#include <optional>
#include <utility>

#include "core/gpu/cuda_launch.cuh"
#include "kernels/denoise/swt/stationary.hpp"

namespace rankfold::denoise {

/// Shared memory never holds the halos of more.
inline constexpr int most_fused_levels = 11;
inline constexpr int fixed_shared_bytes = 256;

/// The outputs that a thread takes at a time. An odd number gives each lane its own bank.
template <class Real>
inline constexpr int chunk_of = sizeof(Real) == 4 ? 13 : 9;

/// A level's work on a window. Task i has a chunk that starts `i + (i - i % stride) * (chunk - 1)` values after each of
/// these places in shared memory.
struct LevelTasks {
  int count;
  int finer;
  int coarser;
  int detail;
};

struct Window {
  int width;
  int reach;
  /// Where the samples are in shared memory, from `reach` before the first output on.
  int samples;
  int size = 0;
  /// Without the details.
  int smooth_size;
  unsigned per_row;
  LevelTasks analysis[most_fused_levels + 1];
  LevelTasks synthesis[most_fused_levels + 1];
  /// The tasks whose details are needed. The others only carry the approximation through the halos.
  int first_detail[most_fused_levels + 1];
  int details[most_fused_levels + 1];

  /// Tasks come in whole warps and strides, so each array has room for some values beyond those that are needed.
  Window(const Recipe& recipe, int outputs, int chunk)
      : width(outputs),
        reach(static_cast<int>(reach_of(recipe.wavelet.taps(), recipe.levels))),
        per_row(ceil_div(recipe.samples, outputs)) {
    const auto group_at = [](int j) { return std::max(warp_size, 1 << (j - 1)); };
    const auto behind = [&](int j) { return static_cast<int>(reach_of(recipe.wavelet.taps(), j)); };
    const int spare = group_at(recipe.levels) * chunk;
    int approximations[2];
    for (int& first : approximations) first = std::exchange(size, size + width + 2 * (reach + spare)) + spare;
    samples = approximations[0];
    smooth_size = size;
    for (int j = 1; j <= recipe.levels; ++j) {
      const auto tasks_for = [&](int places) {
        return static_cast<int>(round_up(ceil_div(places, chunk), group_at(j)));
      };
      const int needed_from = reach - behind(j);
      const int detail = std::exchange(size, size + behind(j) + width + 2 * group_at(j) * chunk) - needed_from;
      const auto tasks = [&](int begin, int end) {
        return LevelTasks{tasks_for(end - begin), approximations[(j - 1) % 2] + begin, approximations[j % 2] + begin,
                          detail + begin};
      };
      first_detail[j] = tasks_for(needed_from);
      details[j] = tasks_for(behind(j) + width);
      analysis[j] = tasks(needed_from - first_detail[j] * chunk, width + 2 * reach - behind(j));
      synthesis[j] = tasks(reach - behind(j - 1), reach + width);
    }
  }

  /// The widest that fits, evened out over a row, if that is the row or so many times its reach.
  static std::optional<Window> of(const Gpu& gpu, const Recipe& recipe, Index value_bytes, int reaches) {
    const int chunk = value_bytes == sizeof(float) ? chunk_of<float> : chunk_of<double>;
    if (recipe.levels > most_fused_levels) return std::nullopt;
    const Window least(recipe, 1, chunk);
    const Index room = (gpu.info().shared_bytes_per_block - fixed_shared_bytes) / value_bytes - least.size;
    const Index widest = room / (recipe.levels + 2);
    if (widest < std::min<Index>(recipe.samples, 1 + reaches * least.reach)) return std::nullopt;
    return Window(recipe, static_cast<int>(ceil_div(recipe.samples, ceil_div(recipe.samples, widest))), chunk);
  }
};

}  // namespace rankfold::denoise
