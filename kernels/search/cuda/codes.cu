// Quantises rows for the prefilter. A warp takes a row, and reads it two or three times, from the cache after the
// first.

#include <cuda_fp16.h>

#include "core/gpu/cuda_launch.cuh"
#include "core/gpu/cuda_warp.cuh"
#include "core/magnitude.hpp"
#include "kernels/search/cuda/steps.hpp"

namespace rankfold::search {
namespace {

using topk::Precision;

constexpr int block_warps = 4;
constexpr int block_threads = block_warps * warp_size;
constexpr int lane_dims = 4;
constexpr int warp_dims = lane_dims * warp_size;

struct Four {
  double at[lane_dims] = {};
};

// With `plain`, rows are float32 and their length is a multiple of 4: the usual case, in one load.
template <bool plain>
__device__ __forceinline__ Four load(const Stored& rows, Index row, int dim, double unit) {
  if constexpr (plain) {
    const float4 four =
        __ldg(reinterpret_cast<const float4*>(static_cast<const float*>(rows.values) + row * rows.dims + dim));
    return {{four.x, four.y, four.z, four.w}};
  }
  Four four;
  visit(rows.dtype, [&]<class T>(T) {
    const T* values = static_cast<const T*>(rows.values) + row * rows.dims + dim;
#pragma unroll
    for (int i = 0; i < lane_dims; ++i) four.at[i] = static_cast<double>(dim + i < rows.dims ? values[i] : T{});
  });
  for (double& value : four.at) value *= unit;
  return four;
}

// The row's greatest magnitude, or NaN.
__device__ __noinline__ double check_row(Stored rows, Index row, Report* report) {
  MagnitudeKey<double> key = 0;
  visit(rows.dtype, [&]<class T>(T) {
    const T* values = static_cast<const T*>(rows.values) + row * rows.dims;
    for (Index dim = lane_number(); dim < rows.dims; dim += warp_size) {
      key = max(key, magnitude_key(static_cast<double>(values[dim])));
    }
  });
  const auto peak = bits_as<double>(warp_max(key));
  if (!isfinite(peak) && lane_number() == 0) atomicMin(&report->bad_row, row);
  return peak;
}

__global__ void __launch_bounds__(block_threads) inspect_kernel(Stored rows, double* units, Report* report) {
  const Index row = Index{blockIdx.x} * block_warps + warp_number();
  if (row >= rows.count) return;
  const double peak = check_row(rows, row, report);
  if (units && lane_number() == 0) units[row] = unit_for(peak);
}

// Rounds four values, writes them, and returns the sum of the squares of what they lost.
__device__ __forceinline__ float write_rounded(const topk::QuantisedCodes& into, Index row, int dim,
                                               float (&values)[lane_dims]) {
  float losses = 0;
  if (into.precision == Precision::int8) {
    constexpr float rounder = 0x1.8p23F;  // adding it leaves the nearest integer in the low bits
    unsigned words[lane_dims];
#pragma unroll
    for (int i = 0; i < lane_dims; ++i) {
      const float sum = values[i] + rounder;
      const float loss = values[i] - (sum - rounder);
      losses = fmaf(loss, loss, losses);
      words[i] = __float_as_uint(sum);
    }
    *reinterpret_cast<unsigned*>(address_in(into, row, dim)) =
        __byte_perm(__byte_perm(words[0], words[1], 0x40), __byte_perm(words[2], words[3], 0x40), 0x5410);
    return losses;
  }
  // The bound assumes nothing of subnormal operands.
  const auto normal = [](float value) { return fabsf(value) < 0x1p-14F ? 0 : value; };
  alignas(8) __half2 halves[lane_dims / 2];
#pragma unroll
  for (int i = 0; i < lane_dims; i += 2) {
    halves[i / 2] = __floats2half2_rn(normal(values[i]), normal(values[i + 1]));
    const float low = values[i] - __low2float(halves[i / 2]);
    const float high = values[i + 1] - __high2float(halves[i / 2]);
    losses = fmaf(low, low, fmaf(high, high, losses));
  }
  *reinterpret_cast<uint2*>(address_in(into, row, 2 * dim)) = *reinterpret_cast<const uint2*>(halves);
  return losses;
}

template <bool plain>
class RowQuantiser {
 public:
  __device__ RowQuantiser(const QuantiseTask& task, Index row)
      : task_(task), row_(row), dims_(static_cast<int>(task.rows.dims)), unit_(plain ? 1 : task.rows.unit(row)) {
    double squares = 0;
    if (is_cosine(task.frame.measure)) {
#pragma unroll 3
      for (int dim = lane_number() * lane_dims; dim < dims_; dim += warp_dims) {
        for (const double value : load<plain>(task.rows, row, dim, unit_).at) squares = fma(value, value, squares);
      }
      squares = warp_sum(squares);
    }
    factor_ = task.frame.factor(squares);
  }

  __device__ RowSums sums() const {
    RowSums own;
#pragma unroll 3
    for (int dim = lane_number() * lane_dims; dim < dims_; dim += warp_dims) {
      Four centre;
      const Four values = in_frame(dim, centre);
#pragma unroll
      for (int i = 0; i < lane_dims; ++i) {
        own.squares = fma(values.at[i], values.at[i], own.squares);
        own.along = fma(values.at[i], centre.at[i], own.along);
        own.peak = fmaxf(own.peak, fabsf(static_cast<float>(values.at[i])));
      }
    }
    return {warp_sum(own.squares), warp_sum(own.along), bits_as<float>(warp_max(magnitude_key(own.peak)))};
  }

  /// Writes the row's first `dims` values, and zeros after them. Returns this lane's losses.
  __device__ float write(const topk::QuantisedCodes& into, Index place, int dims, float scale) const {
    const float inverse = 1 / scale;
    float losses = 0;
#pragma unroll 3
    for (int dim = lane_number() * lane_dims; dim < into.row_bytes / bytes_of(into.precision); dim += warp_dims) {
      float narrow[lane_dims] = {};
      if (dim < dims) {
        Four centre;
        const Four values = in_frame(dim, centre);
#pragma unroll
        for (int i = 0; i < lane_dims; ++i) narrow[i] = static_cast<float>(values.at[i]) * inverse;
      }
      losses += write_rounded(into, place, dim, narrow);
    }
    return losses;
  }

 private:
  __device__ Four in_frame(int dim, Four& centre) const {
    Four values = load<plain>(task_.rows, row_, dim, unit_);
    if constexpr (plain) {
      const auto* pairs = reinterpret_cast<const double2*>(task_.frame.centre + dim);
      const double2 low = __ldg(pairs), high = __ldg(pairs + 1);
      centre = {{low.x, low.y, high.x, high.y}};
    }
#pragma unroll
    for (int i = 0; i < lane_dims; ++i) {
      if (!plain && dim + i < dims_) centre.at[i] = __ldg(task_.frame.centre + dim + i);
      values.at[i] = fma(values.at[i], factor_, task_.frame.centres(task_.side) ? -centre.at[i] : 0.0);
    }
    return values;
  }

  const QuantiseTask& task_;
  Index row_;
  int dims_;
  double unit_;
  double factor_;
};

template <bool plain>
__global__ void __launch_bounds__(block_threads)
    quantise_kernel(QuantiseTask task, topk::QuantisedCodes into, Report* report) {
  const Index place = Index{blockIdx.x} * block_warps + warp_number();
  const bool real = task.first + place < task.order.count;
  const Index row = task.order[task.first + place];
  const RowQuantiser<plain> quantiser(task, row);
  const RowSums sums = quantiser.sums();
  const bool bounded = task.frame.can_bound(task.side, sums);
  if (!bounded) check_row(task.rows, row, report);
  const float scale = Frame::scale_for(into.precision, sums);
  const float losses = warp_sum(quantiser.write(into, place, real && bounded ? task.rows.dims : 0, scale));
  if (lane_number() > 0) return;
  if (!real) return into.bounds.set(place, topk::absent_row());
  into.bounds.set(place,
                  bounded ? task.frame.bound(task.side, into.precision, sums, scale, losses) : topk::unbounded_row());
  if (task.terms) task.terms[place] = bounded ? task.frame.probe_term(sums) : 0;
}

}  // namespace

void inspect(const Gpu& gpu, const Stored& rows, double* units, Report* report) {
  launch(gpu, "checking rows", inspect_kernel, {ceil_div(rows.count, block_warps), block_threads}, rows, units, report);
}

void quantise(const Gpu& gpu, const QuantiseTask& task, const topk::QuantisedCodes& into, Report* report) {
  const bool plain = task.rows.dtype == DType::float32 && task.rows.dims % lane_dims == 0;
  launch(gpu, "quantising rows", plain ? quantise_kernel<true> : quantise_kernel<false>,
         {into.rows / block_warps, block_threads}, task, into, report);
}

}  // namespace rankfold::search
