#pragma once

// A warp's filter for probes whose best row mostly stands clear of the others. It has no branch until the last row.
//
// A lane's values form a table, with a line for each run. It keeps each column's peak, and the two lines with the
// greatest peaks. A pair can reach a pruning threshold only where both its line and its column do.
//
// All rows share one scale, and take the greatest slack, so a pair costs one product and two maxima.

#include "kernels/topk/cuda_prefilter_warps.cuh"

namespace rankfold::topk {

class LeaderFilter {
 public:
  static constexpr Precision precision = Precision::float16;
  static constexpr bool keeps_probes = true;

  __device__ LeaderFilter(Tray& /*unused*/, const Survivors& survivors, const RowBounds& rows)
      : survivors_(survivors), any_row_{} {
#pragma unroll 8
    for (int first = 0; first < round_up(survivors.leader_rows, 8 * warp_size); first += warp_size) {
      const RowBound own = rows[min(first + lane_number(), survivors.leader_rows - 1)];
      any_row_.slack = fmaxf(any_row_.slack, fmaxf(own.slack, own.scale == survivors.leader_scale ? 0 : INFINITY));
      any_row_.offset = fmaxf(any_row_.offset, fabsf(own.offset));
    }
    any_row_ = {survivors.leader_scale, warp_max(any_row_.slack), warp_max(any_row_.offset)};
  }

  __device__ __forceinline__ void begin(const RowBounds& probes, int first_probe, int first_row) {
    if (first_row > 0) return;
    finish();
    probe_ = first_probe + lane_number() / 4;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      own_[half] = probes[probe_ + 8 * half];
      pruning_thresholds_[half] = __ldcg(survivors_.pruning_thresholds + probe_ + 8 * half);
      peaks_[half].clear();
    }
  }

  template <int count>
  __device__ __forceinline__ void filter(std::uint32_t (&products)[count], const RowBounds& rows, int first_row) {
    const float scales[] = {own_[0].scale * any_row_.scale, own_[1].scale * any_row_.scale};
#pragma unroll
    for (int run = 0; run < count / (2 * run_values); ++run) {
      float of_run[] = {-INFINITY, -INFINITY};
#pragma unroll
      for (int value = run * run_values; value < (run + 1) * run_values; value += 2) {
        const float2 offsets = two_at(rows.offsets + row_of(value) + own_row());
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const int half = i / 2;
          const float product = __uint_as_float(products[place_of(value + i % 2, half)]);
          const float score = fmaf(product, scales[half], i % 2 ? offsets.y : offsets.x);
          float& of_column = peaks_[half].of_columns[(value + i % 2) % run_values];
          of_column = fmaxf(of_column, score);
          of_run[half] = fmaxf(of_run[half], score);
        }
      }
#pragma unroll
      for (int half = 0; half < 2; ++half) peaks_[half].add_run(of_run[half], first_row + row_of(run * run_values));
    }
  }

  __device__ __forceinline__ void finish() {
    if (probe_ < 0) return;
    const Line lines[] = {line_of(0), line_of(1)};
    write(lines[0], 0);
    write(lines[1], 1);
  }

 private:
  struct Peaks {
    float of_columns[run_values];
    /// The three greatest, and where the first two start.
    float of_runs[3];
    int first_rows[2];

    __device__ __forceinline__ void clear() {
#pragma unroll
      for (float& peak : of_columns) peak = -INFINITY;
      of_runs[0] = of_runs[1] = of_runs[2] = -INFINITY;
      first_rows[0] = first_rows[1] = 0;
    }

    __device__ __forceinline__ void add_run(float peak, int first_row) {
      const int leader = first_rows[0], other = peak > of_runs[0] ? leader : first_row;
      first_rows[0] = peak > of_runs[0] ? first_row : leader;
      first_rows[1] = first_rows[1] + (peak > of_runs[1]) * (other - first_rows[1]);
      of_runs[2] = fmaxf(of_runs[2], fminf(of_runs[1], peak));
      of_runs[1] = fmaxf(of_runs[1], fminf(of_runs[0], peak));
      of_runs[0] = fmaxf(of_runs[0], peak);
    }

    __device__ __forceinline__ unsigned columns_from(float least) const {
      unsigned reaching = 0;
#pragma unroll
      for (int i = 0; i < run_values; ++i) reaching |= of_columns[i] >= least ? 1U << i : 0;
      return reaching;
    }
  };

  /// A run and a column may cross in the padding. The last row then stands in, which does no harm.
  __device__ int row_at(int first_row, unsigned columns) const {
    return min(first_row + row_of(__ffs(columns) - 1) + own_row(), survivors_.leader_rows - 1);
  }

  /// This lane's part of a probe's survivors.
  struct Line {
    float pruning_threshold;
    unsigned columns;
    int runs, before, count;
  };

  __device__ float upper_of(float score, int half) const { return fmaf(any_row_.slack, own_[half].slack, score); }

  __device__ __forceinline__ Line line_of(int half) const {
    const Peaks& peaks = peaks_[half];
    const float lower = lower_bound(upper_of(warp_max<4>(peaks.of_runs[0]), half), any_row_, own_[half]);
    Line line{lower > pruning_thresholds_[half] ? lower : pruning_thresholds_[half]};
    // No score below this has an upper bound that reaches the pruning threshold.
    const float least = __fmaf_rd(-any_row_.slack, own_[half].slack, line.pruning_threshold);
    line.columns = peaks.columns_from(least);
    line.runs = (peaks.of_runs[0] >= least) + (peaks.of_runs[1] >= least);
    const bool overflows = peaks.of_runs[2] >= least || (isnan(least) && !isnan(line.pruning_threshold));
    const int own = overflows ? static_cast<int>(survivors_.capacity) + 1 : line.runs * __popc(line.columns);
    line.before = sum_before<4>(own, line.count);
    return line;
  }

  __device__ __forceinline__ void write(const Line& line, int half) const {
    const Peaks& peaks = peaks_[half];
    const Index probe = probe_ + 8 * half;
    if (own_row() == 0) {
      survivors_.pruning_thresholds[probe] = line.pruning_threshold;
      survivors_.counts[probe] = line.count;
    }
    Index place = probe * survivors_.capacity + line.before;
#pragma unroll 1
    for (unsigned columns = line.count <= survivors_.capacity ? line.columns : 0; columns != 0;
         columns &= columns - 1) {
#pragma unroll
      for (int run = 0; run < 2; ++run) {
        if (run >= line.runs) break;
        survivors_.rows[place] = row_at(peaks.first_rows[run], columns);
        survivors_.uppers[place++] = upper_of(peaks.of_runs[run], half);
      }
    }
  }

  const Survivors& survivors_;
  /// It has the greatest slack, and the greatest magnitude of an offset.
  RowBound any_row_;
  int probe_ = -1;
  RowBound own_[2];
  float pruning_thresholds_[2];
  Peaks peaks_[2];
};

/// Calls `body` with the std::type_identity of the filter that serves.
template <class Body>
auto with_filter(Precision precision, const Survivors& survivors, const Body& body) {
  const auto plain = [&]<Precision of_codes>(std::integral_constant<Precision, of_codes>) {
    return survivors.wants_best ? body(std::type_identity<WarpFilter<of_codes, true>>())
                                : body(std::type_identity<WarpFilter<of_codes, false>>());
  };
  if (precision == Precision::int8) return plain(std::integral_constant<Precision, Precision::int8>());
  if (survivors.leader_rows > 0) return body(std::type_identity<LeaderFilter>());
  return plain(std::integral_constant<Precision, Precision::float16>());
}

}  // namespace rankfold::topk
