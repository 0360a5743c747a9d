// Dropping bands of circular rows whose length is a power of two, up to 1024, needs no boundary logic and no barrier.
// Each lane holds a segment of a row in registers through all the levels, and gets its neighbours' values by shuffles.

#include <bit>

#include "core/gpu/cuda_launch.cuh"
#include "kernels/denoise/arithmetic.hpp"
#include "kernels/denoise/cuda_paths.hpp"
#include "kernels/denoise/cuda_shared.cuh"

namespace rankfold::denoise {
namespace {

constexpr int segment_length = 32;
constexpr int block_warps = 4;
/// Filters are padded with zeros to one of these lengths. The arithmetic hides behind the memory traffic.
constexpr int few_taps = 8;
constexpr int most_taps = 16;

template <class Real>
struct Filtering {
  int lanes_per_row;
  int levels;
  LevelSet kept;
  bool keeps_approximation;
  Filters<Real> filters;

  /// The value in the row's lane `distance` further on, wrapping around.
  __device__ __forceinline__ Real further_on(Real value, int distance) const {
    return from_lane(value, lane_number() + distance, lanes_per_row);
  }

  /// Value `i` of a band of which each lane has `Count`, counted from this lane's first.
  template <int Count>
  __device__ __forceinline__ Real at(const Real (&band)[Count], int i) const {
    const int own = i & (Count - 1);
    return i == own ? band[own] : further_on(band[own], (i - own) / Count);
  }
};

/// Filters an approximation that has one value in every `Stride`-th lane, from level `j` down and back.
template <int Taps, int Stride, class Real>
__device__ __forceinline__ Real filter_across_lanes(const Filtering<Real>& job, int j, Real value) {
  if constexpr (Stride < warp_size) {
    if (j <= job.levels) {
      Real approximation = 0;
      Real detail = 0;
#pragma unroll
      for (int k = 0; k < Taps; ++k) {
        const Real input = job.further_on(value, k * Stride);
        approximation = fma(job.filters.analysis.low[k], input, approximation);
        detail = fma(job.filters.analysis.high[k], input, detail);
      }
      const int odd = lane_number() & Stride;
      Real sum = 0;
      const auto add_band = [&](Real band, const Real* filter) {
#pragma unroll
        for (int k = 0; k < Taps; k += 2) {
          sum = fma(odd ? filter[k + 1] : filter[k], job.further_on(band, -odd - k * Stride), sum);
        }
      };
      add_band(filter_across_lanes<Taps, 2 * Stride>(job, j + 1, approximation), job.filters.synthesis.low);
      if (job.kept.has(j)) add_band(detail, job.filters.synthesis.high);
      return sum;
    }
  }
  return job.keeps_approximation ? value : Real{0};
}

template <int Taps, int Count, class Real>
__device__ __forceinline__ void add_band(const Filtering<Real>& job, Real (&sums)[2 * Count], const Real (&band)[Count],
                                         const Real* filter) {
  constexpr int reach = Taps / 2 - 1;
  Real window[reach + Count];
#pragma unroll
  for (int i = 0; i < reach + Count; ++i) window[i] = job.at(band, i - reach);
#pragma unroll
  for (int t = 0; t < 2 * Count; ++t) {
#pragma unroll
    for (int k = 0; k <= reach; ++k) sums[t] = fma(filter[2 * k + t % 2], window[reach + t / 2 - k], sums[t]);
  }
}

/// Filters an approximation of which each lane has `Count` values, from level `j` down and back.
template <int Taps, int Count, class Real>
__device__ __forceinline__ void filter(const Filtering<Real>& job, int j, Real (&values)[Count]) {
  if constexpr (Count == 1) {
    values[0] = filter_across_lanes<Taps, 1>(job, j, values[0]);
  } else if (j > job.levels) {
#pragma unroll
    for (Real& value : values) value = job.keeps_approximation ? value : Real{0};
  } else {
    Real window[Count + Taps - 2];
#pragma unroll
    for (int i = 0; i < Count + Taps - 2; ++i) window[i] = job.at(values, i);
    const auto analyse = [&](Real(&band)[Count / 2], const Real* taps) {
#pragma unroll
      for (int i = 0; i < Count / 2; ++i) {
#pragma unroll
        for (int k = 0; k < Taps; ++k) band[i] = fma(taps[k], window[2 * i + k], band[i]);
      }
    };
    Real approximation[Count / 2] = {};
    Real detail[Count / 2] = {};
    if (job.kept.has(j)) analyse(detail, job.filters.analysis.high);
    analyse(approximation, job.filters.analysis.low);
    filter<Taps>(job, j + 1, approximation);
#pragma unroll
    for (Real& value : values) value = 0;
    add_band<Taps>(job, values, approximation, job.filters.synthesis.low);
    if (job.kept.has(j)) add_band<Taps>(job, values, detail, job.filters.synthesis.high);
  }
}

/// A warp's segments pass through shared memory, so that device memory is read and written in whole lines.
template <class Real>
struct Staging {
  using Packet = rankfold::Packet<Real>;
  static constexpr int width = Packet::size;
  static constexpr int packets_per_segment = segment_length / width;

  /// The spare packet puts neighbouring lanes in different banks.
  Packet segments[warp_size][packets_per_segment + 1];

  /// Calls `move(packet, number)` for this lane's share of the packets of the first `count` segments.
  template <class Move>
  __device__ __forceinline__ void for_each_packet(int count, Move move) {
#pragma unroll
    for (int first = 0; first < warp_size; first += warp_size / packets_per_segment) {
      const int segment = first + lane_number() / packets_per_segment;
      if (segment >= count) continue;
      move(segments[segment][lane_number() % packets_per_segment], first * packets_per_segment + lane_number());
    }
  }

  __device__ __forceinline__ void load(const Real* global, int count) {
    for_each_packet(count, [&](Packet& packet, int number) {
      transfer(Place<Packet>::of(&packet), reinterpret_cast<const Packet*>(global) + number);
    });
    wait_for_own_loads();
    __syncwarp();
  }

  /// Centres this lane's segment, and returns its greatest magnitude.
  __device__ __forceinline__ Key<Real> take(Real (&values)[segment_length], Centring<Real> centring) const {
    Real peak = 0;
#pragma unroll
    for (int v = 0; v < packets_per_segment; ++v) {
      const Packet packet = segments[lane_number()][v];
#pragma unroll
      for (int i = 0; i < width; ++i) {
        values[v * width + i] = centring.centre(packet.values[i]);
        peak = greater_size(peak, values[v * width + i]);
      }
    }
    return magnitude_key(peak);
  }

  __device__ __forceinline__ void store(const Real (&values)[segment_length], Real* global, int count) {
    __syncwarp();
#pragma unroll
    for (int v = 0; v < packets_per_segment; ++v) {
      Packet packet;
#pragma unroll
      for (int i = 0; i < width; ++i) packet.values[i] = values[v * width + i];
      segments[lane_number()][v] = packet;
    }
    __syncwarp();
    for_each_packet(count,
                    [&](const Packet& packet, int number) { reinterpret_cast<Packet*>(global)[number] = packet; });
  }
};

template <int Taps, class Real>
__global__ void __launch_bounds__(block_warps* warp_size)
    filter_in_registers(const __grid_constant__ Filtering<Real> job, const Rows<Real> rows) {
  __shared__ Staging<Real> stagings[block_warps];
  Staging<Real>& staging = stagings[warp_number()];
  const Index first_segment = (Index{blockIdx.x} * block_warps + warp_number()) * warp_size;
  const auto segments = static_cast<int>(min(rows.count * job.lanes_per_row - first_segment, Index{warp_size}));
  staging.load(rows.input + first_segment * segment_length, segments);

  const int first_lane = lane_number() & -job.lanes_per_row;
  const unsigned row_lanes = whole_warp >> (warp_size - job.lanes_per_row) << first_lane;
  Centring<Real> centring{staging.segments[first_lane][0].values[0]};
  Real values[segment_length];
  const auto lanes_out_of_range = [&] {
    return __ballot_sync(whole_warp, !Centring<Real>::fits(staging.take(values, centring)) && lane_number() < segments);
  };
  unsigned out_of_range = lanes_out_of_range();
  if (out_of_range != 0) {
    centring.damped = (out_of_range & row_lanes) != 0;
    out_of_range = lanes_out_of_range();
  }

  filter<Taps>(job, 1, values);
  const bool valid = (out_of_range & row_lanes) == 0;
#pragma unroll
  for (Real& value : values) value = valid ? centring.restore(value, job.keeps_approximation) : quiet_nan<Real>();
  if (!valid && lane_number() == first_lane) atomicAdd(rows.invalid, 1ULL);
  staging.store(values, rows.output + first_segment * segment_length, segments);
}

}  // namespace

template <class Real>
bool RegisterRows<Real>::suit(const Recipe& recipe, const Rows<Real>& rows) {
  const auto addresses = reinterpret_cast<std::uintptr_t>(rows.input) | reinterpret_cast<std::uintptr_t>(rows.output);
  return recipe.thresholding.rule == Rule::none && recipe.boundary == Boundary::circular &&
         recipe.wavelet.taps() <= most_taps && std::has_single_bit<std::uint64_t>(recipe.samples) &&
         recipe.samples >= segment_length && recipe.samples <= warp_size * segment_length &&
         addresses % packet_bytes == 0;
}

template <class Real>
void RegisterRows<Real>::apply(const Gpu& gpu, const Recipe& recipe, const Rows<Real>& rows) {
  const Filtering<Real> job{static_cast<int>(recipe.samples / segment_length), recipe.levels, kept_details(recipe),
                            !recipe.drops_approximation, Filters<Real>::of(recipe.wavelet)};
  const auto kernel =
      recipe.wavelet.taps() <= few_taps ? filter_in_registers<few_taps, Real> : filter_in_registers<most_taps, Real>;
  const Index blocks = ceil_div(rows.count * job.lanes_per_row, block_warps * warp_size);
  launch(gpu, "filtering rows in registers", kernel, {blocks, block_warps * warp_size}, job, rows);
}

template struct RegisterRows<float>;
template struct RegisterRows<double>;

}  // namespace rankfold::denoise
