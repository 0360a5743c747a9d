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
  /// Of the lines, while the warp has its probes to itself.
  int counts[warp_probes];
};

__device__ inline int own_row() { return lane_number() % 4 * 2; }
/// Of a lane's `value`th row, without its `own_row`.
__device__ inline int row_of(int value) { return value / 2 * 8 + value % 2; }
__device__ inline int place_of(int value, int half) { return value / 2 * 4 + 2 * half + value % 2; }
__device__ inline float2 two_at(const float* values) { return *reinterpret_cast<const float2*>(values); }

template <Precision of_codes, bool wants_best>
class WarpFilter {
 public:
  static constexpr Precision precision = of_codes;
  static constexpr bool keeps_probes = wants_best;

  __device__ WarpFilter(Tray& tray, const Survivors& survivors, const RowBounds& /*rows*/)
      : tray_(tray), survivors_(survivors) {}

  /// Takes up the warp's probes. Calling it before the products are made hides its reads.
  __device__ void begin(const RowBounds& probes, int first_probe, int first_row) {
    if (wants_best && first_row > 0) return;
    if (wants_best) finish();
    probe_ = first_probe + lane_number() / 4;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      own_[half] = {probes.scales[probe_ + 8 * half], probes.slacks[probe_ + 8 * half]};
      if (wants_best) own_[half].offset = probes.offsets[probe_ + 8 * half];
      if (wants_best && own_row() == 0) tray_.counts[(probe_ + 8 * half) % warp_probes] = 0;
      pruning_thresholds_[half] = __ldcg(survivors_.pruning_thresholds + probe_ + 8 * half);
    }
  }

  /// `rows` are the bounds from `first_row` on. The products become upper bounds.
  template <int count>
  __device__ void filter(std::uint32_t (&products)[count], const RowBounds& rows, int first_row) {
    constexpr int runs = count / (2 * run_values);
    float peaks[runs][2];
#pragma unroll
    for (int run = 0; run < runs; ++run) {
      bound_run(products, run, rows, peaks[run]);
      if (!wants_best) sift_run(products, run, peaks[run], first_row);
    }
    if constexpr (wants_best) {
      raise(peaks, rows);
#pragma unroll
      for (int run = 0; run < runs; ++run) sift_run(products, run, peaks[run], first_row);
    }
  }

  /// Call it after the last `filter`.
  __device__ void finish() {
    file();
    const bool writes = wants_best && probe_ >= 0 && own_row() == 0;
#pragma unroll
    for (int half = 0; writes && half < 2; ++half) {
      survivors_.pruning_thresholds[probe_ + 8 * half] = pruning_thresholds_[half];
      survivors_.counts[probe_ + 8 * half] = tray_.counts[(probe_ + 8 * half) % warp_probes];
    }
  }

 private:
  /// To find a lane's best pair, each value's number replaces its last bits. That moves it by less than this share.
  static constexpr float numbering_error = 0x1p-16F;

  static __device__ float as_float(std::uint32_t product) {
    return precision == Precision::float16 ? __uint_as_float(product) : static_cast<float>(static_cast<int>(product));
  }

  __device__ __forceinline__ void bound_run(std::uint32_t* products, int run, const RowBounds& rows,
                                            float (&peaks)[2]) const {
    peaks[0] = peaks[1] = -0x1p127F;
#pragma unroll
    for (int value = run * run_values; value < (run + 1) * run_values; value += 2) {
      const int row = row_of(value) + own_row();
      const float2 scales = two_at(rows.scales + row), slacks = two_at(rows.slacks + row);
      const float2 offsets = two_at(rows.offsets + row);
      const RowBound two[] = {{scales.x, slacks.x, offsets.x}, {scales.y, slacks.y, offsets.y}};
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        std::uint32_t& word = products[place_of(value + i % 2, i / 2)];
        word = __float_as_uint(upper_bound(as_float(word), two[i % 2], own_[i / 2]));
        peaks[i / 2] = fmaxf(peaks[i / 2], __uint_as_float(wants_best ? (word & kept_bits_) | (value + i % 2) : word));
      }
    }
  }

  /// The four lanes that share a probe take the lower bound of each one's most promising pair. The peaks become true
  /// upper bounds again.
  template <int runs>
  __device__ __forceinline__ void raise(float (&peaks)[runs][2], const RowBounds& rows) {
    // Numbering has turned infinity into NaN.
    float slacks = own_[0].slack + own_[1].slack;
#pragma unroll
    for (int run = 0; run < runs; ++run) {
      const float2 two = two_at(rows.slacks + run * 4 * run_values + 2 * lane_number());
      slacks += two.x + two.y;
    }
    const float allowance = __any_sync(whole_warp, slacks == INFINITY) ? NAN : numbering_error;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float best = -INFINITY;
#pragma unroll
      for (auto& peak : peaks) {
        best = fmaxf(best, peak[half]);
        peak[half] = fminf(fmaf(fabsf(peak[half]), allowance, peak[half]), INFINITY);
      }
      const RowBound row = rows[row_of(__float_as_uint(best) & ~kept_bits_) + own_row()];
      const float lower = warp_max<4>(lower_bound(fmaf(fabsf(best), -numbering_error, best), row, own_[half]));
      if (lower > pruning_thresholds_[half]) pruning_thresholds_[half] = lower;
    }
  }

  __device__ __forceinline__ void sift_run(const std::uint32_t* uppers, int run, const float (&peaks)[2],
                                           int first_row) {
    const bool reaches[] = {peaks[0] >= pruning_thresholds_[0], peaks[1] >= pruning_thresholds_[1]};
    if (!__any_sync(whole_warp, reaches[0] | reaches[1])) return;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      set_aside(reaches[half], uppers + place_of(run * run_values, half), half,
                first_row + row_of(run * run_values) + own_row());
    }
  }

  __device__ void file() {
    __syncwarp();
    if constexpr (wants_best) {
      // The pruning thresholds have risen since.
      const int probe = lane_number() < waiting_ ? tray_.probes[lane_number()] : 0;
      const float low = from_lane(pruning_thresholds_[0], probe % 8 * 4);
      const float high = from_lane(pruning_thresholds_[1], probe % 8 * 4);
      if (lane_number() < waiting_) file_run(lane_number(), probe % warp_probes < 8 ? low : high);
    } else if (lane_number() < waiting_) {
      file_run(lane_number(), tray_.pruning_thresholds[lane_number()]);
    }
    waiting_ = 0;
    __syncwarp();
  }

  __device__ __forceinline__ void set_aside(bool reaches, const std::uint32_t* uppers, int half, int first_row) {
    const unsigned lanes = __ballot_sync(whole_warp, reaches);
    if (waiting_ + __popc(lanes) > warp_size) file();
    const int slot = waiting_ + __popc(lanes & ((1U << lane_number()) - 1));
    waiting_ += __popc(lanes);
    if (!reaches) return;
#pragma unroll
    for (int i = 0; i < run_values; i += 4) {
      const auto at = [&](int value) { return __uint_as_float(uppers[place_of(i + value, 0)]); };
      tray_.uppers[i / 4][slot] = {at(0), at(1), at(2), at(3)};
    }
    tray_.probes[slot] = probe_ + 8 * half;
    tray_.first_rows[slot] = first_row;
    if (!wants_best) tray_.pruning_thresholds[slot] = pruning_thresholds_[half];
  }

  __device__ void file_run(int slot, float pruning_threshold) const {
    const int probe = tray_.probes[slot];
    unsigned reaching = 0;
#pragma unroll 1
    for (int i = 0; i < run_values; i += 4) {
      const float4 four = tray_.uppers[i / 4][slot];
      reaching |= ((four.x >= pruning_threshold) | (four.y >= pruning_threshold) << 1 |
                   (four.z >= pruning_threshold) << 2 | (four.w >= pruning_threshold) << 3)
                  << i;
    }
    if (reaching == 0) return;
    if (!wants_best && survivors_.marks) return mark(probe, tray_.first_rows[slot], reaching);
    const int first =
        atomicAdd(wants_best ? tray_.counts + probe % warp_probes : survivors_.counts + probe, __popc(reaching));
    if (first + __popc(reaching) > survivors_.capacity) {
      if (!wants_best) survivors_.pruning_thresholds[probe] = NAN;
      return;
    }
    const Index start = probe * survivors_.capacity + first;
    if (!wants_best && reaching == (1U << run_values) - 1 && start % 4 == 0) return file_whole_run(slot, start);
#pragma unroll 1
    for (Index place = start; reaching != 0; reaching &= reaching - 1, ++place) {
      const int i = __ffs(reaching) - 1;
      survivors_.rows[place] = tray_.first_rows[slot] + row_of(i);
      survivors_.uppers[place] = reinterpret_cast<const float*>(&tray_.uppers[i / 4][slot])[i % 4];
    }
  }

  /// As in a first round, which has no pruning thresholds yet.
  __device__ void file_whole_run(int slot, Index start) const {
#pragma unroll 1
    for (int i = 0; i < run_values; i += 4) {
      const int row = tray_.first_rows[slot] + row_of(i);
      reinterpret_cast<int4&>(survivors_.rows[start + i]) = {row, row + row_of(1), row + row_of(2), row + row_of(3)};
      reinterpret_cast<float4&>(survivors_.uppers[start + i]) = tray_.uppers[i / 4][slot];
    }
  }

  /// A run's rows lie in one word.
  __device__ void mark(int probe, int first_row, unsigned values) const {
    unsigned long long bits = 0;
#pragma unroll 1
    for (; values != 0; values &= values - 1) bits |= 1ULL << (first_row % 64 + row_of(__ffs(values) - 1));
    atomicOr(survivors_.marks + (probe * survivors_.capacity + first_row) / 64, bits);
  }

  Tray& tray_;
  const Survivors& survivors_;
  /// Were it a constant, numbering would take two instructions.
  const unsigned kept_bits_ = survivors_.wants_best ? ~63U : ~0U;
  int waiting_ = 0;
  int probe_ = -1;
  RowBound own_[2];
  float pruning_thresholds_[2] = {};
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
/// at one time then share most of their slabs in the L2 cache.
struct Sweep {
  int probe_blocks;
  int row_blocks;
  int band;

  RANKFOLD_HD int size() const { return probe_blocks * row_blocks; }

  /// Calls `work(probe block, row block)` for one worker's share. One that `keeps_probes` takes all their rows in
  /// order.
  template <bool keeps_probes, class Work>
  __device__ __forceinline__ void take_turns(int worker, int workers, Work work) const {
    if constexpr (keeps_probes) {
      for (int probe_block = worker; probe_block < probe_blocks; probe_block += workers) {
        for (int row_block = 0; row_block < row_blocks; ++row_block) work(probe_block, row_block);
      }
    } else {
      for (int turn = worker; turn < size(); turn += workers) {
        const int first = turn / (band * row_blocks) * band;
        const int width = min(band, probe_blocks - first);
        const int within = turn - first * row_blocks;
        work(first + within % width, within / width);
      }
    }
  }
};

}  // namespace rankfold::topk
