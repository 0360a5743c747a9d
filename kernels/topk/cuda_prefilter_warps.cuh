#pragma once

// What a warp of either prefilter does with its products: 16 probes by some rows, as the tensor cores leave them.

#include <cstdint>

#include "core/gpu/cuda_warp.cuh"
#include "kernels/topk/cuda_prefilter.hpp"

namespace rankfold::topk {

/// Probes in a warp's products. A lane has two, 8 apart, and for each of them two rows in every 8.
inline constexpr int warp_probes = 16;
/// A lane tests this many rows of a probe at once.
inline constexpr int run_values = 16;

/// Runs that hold a survivor wait here until every lane can file one, since that takes a trip to global memory.
struct Tray {
  float4 uppers[run_values / 4][warp_size];
  int probes[warp_size];
  int first_rows[warp_size];
  float pruning_thresholds[warp_size];
};

template <Precision precision, bool wants_best>
class WarpFilter {
 public:
  __device__ WarpFilter(Tray& tray, const Survivors& survivors) : tray_(tray), survivors_(survivors) {}

  /// Takes up the warp's probes. Calling it before the products are made hides its reads.
  __device__ void begin(const RowBounds& probes, int first_probe) {
    if (wants_best) __syncwarp();
    probe_ = first_probe + lane_number() / 4;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      own_[half] = {probes.scales[probe_ + 8 * half], probes.slacks[probe_ + 8 * half]};
      if (wants_best) own_[half].offset = probes.offsets[probe_ + 8 * half];
      pruning_thresholds_[half] = __ldcg(survivors_.pruning_thresholds + probe_ + 8 * half);
    }
  }

  /// `rows` are the bounds from `first_row` on.
  template <int count>
  __device__ void filter(const std::uint32_t (&products)[count], const RowBounds& rows, int first_row) {
    const int own_row = lane_number() % 4 * 2;
#pragma unroll
    for (int run = 0; run < count / (2 * run_values); ++run) {
      float uppers[2][run_values];
      bool reaches[2] = {};
#pragma unroll
      for (int i = 0; i < run_values; i += 2) {
        const int row = (run * run_values + i) * 4 + own_row;
        const float2 scales = two_at(rows.scales + row);
        const float2 slacks = two_at(rows.slacks + row);
        const float2 offsets = two_at(rows.offsets + row);
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          const int at = 2 * (run * run_values + i + half);
          uppers[half][i] = upper_bound(as_float(products[at]), {scales.x, slacks.x, offsets.x}, own_[half]);
          uppers[half][i + 1] = upper_bound(as_float(products[at + 1]), {scales.y, slacks.y, offsets.y}, own_[half]);
          reaches[half] |= fmaxf(uppers[half][i], uppers[half][i + 1]) >= pruning_thresholds_[half];
        }
      }
      if (!__any_sync(whole_warp, reaches[0] | reaches[1])) continue;
      if (wants_best) raise(uppers, rows.from(run * run_values * 4 + own_row), reaches);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        set_aside(reaches[half], uppers[half], half, first_row + run * run_values * 4 + own_row);
      }
    }
    // Another block may have these probes too, and either's lower bound will do.
    if (wants_best && own_row == 0) {
      __stcg(survivors_.pruning_thresholds + probe_, pruning_thresholds_[0]);
      __stcg(survivors_.pruning_thresholds + probe_ + 8, pruning_thresholds_[1]);
    }
  }

  /// Files what is in the tray. It must be called after the last `filter`.
  __device__ void file() {
    __syncwarp();
    if (lane_number() < waiting_) file_run(lane_number());
    waiting_ = 0;
    __syncwarp();
  }

 private:
  static __device__ float2 two_at(const float* values) { return *reinterpret_cast<const float2*>(values); }

  static __device__ float as_float(std::uint32_t product) {
    return precision == Precision::float16 ? __uint_as_float(product) : static_cast<float>(static_cast<int>(product));
  }

  /// The four lanes that share a probe take the lower bound of each one's most promising pair.
  __device__ void raise(const float (&uppers)[2][run_values], const RowBounds& rows, bool (&reaches)[2]) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float best = -INFINITY;
      int row = 0;
#pragma unroll
      for (int i = 0; i < run_values; ++i) {
        if (uppers[half][i] > best) row = i / 2 * 8 + i % 2;
        best = fmaxf(best, uppers[half][i]);
      }
      float lower = lower_bound(best, rows[row], own_[half]);
      lower = fmaxf(lower, __shfl_xor_sync(whole_warp, lower, 1));
      lower = fmaxf(lower, __shfl_xor_sync(whole_warp, lower, 2));
      if (lower > pruning_thresholds_[half]) pruning_thresholds_[half] = lower;
      reaches[half] &= best >= pruning_thresholds_[half];
    }
  }

  __device__ void set_aside(bool reaches, const float (&uppers)[run_values], int half, int first_row) {
    const unsigned lanes = __ballot_sync(whole_warp, reaches);
    if (waiting_ + __popc(lanes) > warp_size) file();
    const int slot = waiting_ + __popc(lanes & ((1U << lane_number()) - 1));
    waiting_ += __popc(lanes);
    if (!reaches) return;
#pragma unroll
    for (int i = 0; i < run_values; i += 4) {
      tray_.uppers[i / 4][slot] = {uppers[i], uppers[i + 1], uppers[i + 2], uppers[i + 3]};
    }
    tray_.probes[slot] = probe_ + 8 * half;
    tray_.first_rows[slot] = first_row;
    tray_.pruning_thresholds[slot] = pruning_thresholds_[half];
  }

  __device__ void file_run(int slot) const {
    const int probe = tray_.probes[slot];
    const float pruning_threshold = tray_.pruning_thresholds[slot];
    unsigned reaching = 0;
#pragma unroll 1
    for (int i = 0; i < run_values; i += 4) {
      const float4 four = tray_.uppers[i / 4][slot];
      reaching |= ((four.x >= pruning_threshold) | (four.y >= pruning_threshold) << 1 |
                   (four.z >= pruning_threshold) << 2 | (four.w >= pruning_threshold) << 3)
                  << i;
    }
    const int first = atomicAdd(survivors_.counts + probe, __popc(reaching));
    if (first + __popc(reaching) > survivors_.capacity) {
      if (!wants_best) survivors_.pruning_thresholds[probe] = NAN;
      return;
    }
#pragma unroll 1
    for (Index place = probe * survivors_.capacity + first; reaching != 0; reaching &= reaching - 1, ++place) {
      const int i = __ffs(reaching) - 1;
      survivors_.rows[place] = tray_.first_rows[slot] + i / 2 * 8 + i % 2;
      survivors_.uppers[place] = reinterpret_cast<const float*>(&tray_.uppers[i / 4][slot])[i % 4];
    }
  }

  Tray& tray_;
  const Survivors& survivors_;
  int waiting_ = 0;
  int probe_ = 0;
  RowBound own_[2];
  float pruning_thresholds_[2];
};

/// Long float16 rows are summed a slice at a time, since the tensor cores' error grows with the length of a sum.
template <Precision precision, int count>
class Slices {
 public:
  /// The slabs in one.
  static constexpr int steps = precision == Precision::float16 ? slice_columns * 2 / slab_row_bytes : 1 << 30;

  /// After each slice's products. After the last, they are those of the whole rows.
  __device__ void add_up(std::uint32_t (&products)[count], bool first, bool last) {
    if constexpr (precision == Precision::float16) {
      if (!first) {
#pragma unroll
        for (int i = 0; i < count; ++i) products[i] = __float_as_uint(__uint_as_float(products[i]) + earlier_[i]);
      }
      if (last) return;
#pragma unroll
      for (int i = 0; i < count; ++i) earlier_[i] = __uint_as_float(products[i]);
    }
  }

 private:
  /// Kept out of the registers, which the products fill.
  volatile float earlier_[count];
};

inline constexpr int band_slabs = 16;

/// The order of the blocks of pairs: down a band of probes, and then along the gallery. The blocks that are worked on
/// at one time then share most of their slabs in the L2 cache. In a band as wide as the grid, each keeps its probes.
struct Sweep {
  int probe_blocks;
  int row_blocks;
  int band;

  struct Place {
    int probe_block;
    int row_block;
  };

  RANKFOLD_HD int size() const { return probe_blocks * row_blocks; }
  __device__ Place operator[](int turn) const {
    const int first = turn / (band * row_blocks) * band;
    const int width = min(band, probe_blocks - first);
    const int within = turn - first * row_blocks;
    return {first + within % width, within / width};
  }
};

}  // namespace rankfold::topk
