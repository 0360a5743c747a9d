// The keys of the prefilter's survivors, in float64. Each lane sums one pair, and the warp reads their rows together,
// through shared memory. A block is one warp, since most probes would leave a second idle.

#include "core/gpu/cuda_launch.cuh"
#include "kernels/search/cuda/steps.hpp"
#include "kernels/search/cuda/stored.cuh"

namespace rankfold::search {
namespace {

constexpr const char* doing = "computing pairs";
constexpr int rows_at_once = 16;

/// `Held` holds the gallery's values exactly. Memory serves scattered rows at full speed in pieces of 256 bytes.
template <class Held>
struct Chunk {
  static constexpr int dims = 256 / sizeof(Held);
  static constexpr int per_lane = dims / warp_size;

  Held rows[warp_size][dims + 1];
  double probe[dims];

  /// Of the probe, and of the first `count` lanes' rows, from dimension `start` on.
  __device__ void read(const Stored& probes, Index which, const Stored& gallery, int own_row, int count, Index start) {
    Index own_dims[per_lane];
    double own_probe[per_lane];
    for (int k = 0; k < per_lane; ++k) {
      own_dims[k] = min(start + k * warp_size + lane_number(), gallery.dims - 1);
      own_probe[k] = probes.at(which, own_dims[k]);
    }
    visit(gallery.dtype, [&]<class T>(T) {
      if constexpr (sizeof(T) <= sizeof(Held)) {
#pragma unroll 1
        for (int first = 0; first < count; first += rows_at_once) {
          T values[rows_at_once][per_lane];
#pragma unroll
          for (int i = 0; i < rows_at_once; ++i) {
            const T* row = static_cast<const T*>(gallery.values) + from_lane(own_row, first + i) * gallery.dims;
            for (int k = 0; k < per_lane; ++k) values[i][k] = row[own_dims[k]];
          }
#pragma unroll
          for (int i = 0; i < rows_at_once; ++i) {
            for (int k = 0; k < per_lane; ++k)
              rows[first + i][k * warp_size + lane_number()] = static_cast<Held>(values[i][k]);
          }
        }
      }
    });
    for (int k = 0; k < per_lane; ++k) probe[k * warp_size + lane_number()] = own_probe[k];
  }
};

template <bool l2, class Held>
__global__ void __launch_bounds__(warp_size) survivors_kernel(Filtering filtering, Stored probes, Stored gallery) {
  __shared__ Chunk<Held> chunk;
  const Index probe = filtering.open[blockIdx.x];
  const int survivors = filtering.survivors.counts[probe];
  for (int first = blockIdx.y * warp_size; first < survivors; first += gridDim.y * warp_size) {
    const int count = min(survivors - first, warp_size);
    const int own = min(lane_number(), count - 1);
    const Index place = probe * filtering.survivors.capacity + first + own;
    const int row = filtering.survivors.rows[place];
    const double unit = !l2 && std::is_same_v<Held, double> ? gallery.unit(row) : 1;
    double sum = 0, row_squares = 0, probe_squares = 0;
    for (Index start = 0; start < gallery.dims; start += chunk.dims) {
      const int dims = static_cast<int>(min(gallery.dims - start, Index{chunk.dims}));
      chunk.read(probes, probe, gallery, row, count, start);
      __syncwarp();
#pragma unroll 8
      for (int i = 0; i < dims; ++i) {
        const double value = chunk.rows[own][i] * unit;
        sum = add_term<l2>(sum, value, chunk.probe[i]);
        if (l2) continue;
        row_squares = add_product(row_squares, value, value);
        probe_squares = add_product(probe_squares, chunk.probe[i], chunk.probe[i]);
      }
      __syncwarp();
    }
    if (lane_number() < count)
      filtering.keys[place] = key_of<l2>(filtering.frame.measure, sum, row_squares, probe_squares);
  }
}

template <bool l2>
auto survivors_kernel_for(DType gallery) {
  return fits_float(gallery) ? survivors_kernel<l2, float> : survivors_kernel<l2, double>;
}

}  // namespace

void compute_survivors(const Gpu& gpu, const Filtering& filtering, const Stored& probes, const Stored& gallery) {
  const Index blocks_to_fill_gpu = 32 * gpu.info().multiprocessors;
  const Index shares =
      std::min(ceil_div(blocks_to_fill_gpu, filtering.open.count), ceil_div(filtering.survivors.capacity, warp_size));
  launch(gpu, doing,
         is_l2(filtering.frame.measure) ? survivors_kernel_for<true>(gallery.dtype)
                                        : survivors_kernel_for<false>(gallery.dtype),
         {.blocks = filtering.open.count, .block_threads = warp_size, .block_rows = shares}, filtering, probes,
         gallery);
}

}  // namespace rankfold::search
