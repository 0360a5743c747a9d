// Brings stored items into the layout: quantised, cut to the prefix, padded, and with a weight for each chunk.

#include "core/gpu/cuda_launch.cuh"
#include "core/gpu/cuda_warp.cuh"
#include "kernels/score/checks.hpp"
#include "kernels/score/cuda_chunks.cuh"
#include "kernels/score/cuda_steps.hpp"

namespace rankfold::score {
namespace {

constexpr int block_threads = 128;

// In these kernels a group of lanes takes one member; members count on through the rows.
template <int lanes>
__device__ Index member_of_thread() {
  return (Index{blockIdx.x} * block_threads + threadIdx.x) / lanes;
}

// A fault starts as -1, which is the greatest unsigned number.
__device__ void note_fault(Index* fault, Index row) { atomicMin(reinterpret_cast<unsigned long long*>(fault), row); }

template <class T>
__global__ void values_kernel(Layout layout, const T* stored, Index members, std::int8_t* values, Index* fault) {
  constexpr bool quantised = !std::is_same_v<T, std::int8_t>;
  const Index member = member_of_thread<warp_size>();
  if (member >= members) return;
  const int lane = lane_number();
  const T* vector = stored + member * layout.dims;
  double peak = 0;
  if constexpr (quantised) {
    for (int dim = lane; dim < layout.dims; dim += warp_size) {
      const double value = static_cast<double>(vector[dim]);
      if (!isfinite(value)) note_fault(fault, member / layout.members);
      peak = fmax(peak, fabs(value));
    }
    peak = warp_max(peak);
  }
  // Four bytes of a word lie in one chunk, so they hold consecutive dimensions and then padding.
  const int words = layout.chunks * chunk_dims / 4;
  for (int word = lane; word < words; word += warp_size) {
    const Range dims = layout.dims_from(4 * word);
    std::int8_t bytes[4] = {};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (i >= dims.size()) continue;
      const T value = vector[dims.begin + i];
      if constexpr (quantised) {
        bytes[i] = quantise(static_cast<double>(value), peak);
      } else {
        bytes[i] = value;
      }
    }
    reinterpret_cast<char4*>(values)[member * words + word] = make_char4(bytes[0], bytes[1], bytes[2], bytes[3]);
  }
}

__global__ void default_weights_kernel(Layout layout, const std::int8_t* values, Index members, double* weights) {
  const Index member = member_of_thread<group_chunks>();
  const Index member_start = min(member, members - 1) * layout.chunks;
  int total = 0;
#pragma unroll 4
  for (int chunk = threadIdx.x % group_chunks; chunk < layout.chunks; chunk += group_chunks) {
    const int4 own = load_chunk(values, member_start + chunk);
    const int squares = sum_through<group_chunks>(dot_chunks(own, own, 0), total);
    const double weight = layout.segment_ending_at(chunk) >= 0 ? default_weight(squares) : 0;
    if (member < members) weights[member_start + chunk] = weight;
  }
}

__global__ void supplied_weights_kernel(Layout layout, Weights stored, Index members, double* weights, Index* fault) {
  const Index member = member_of_thread<group_chunks>();
  if (member >= members) return;
  const int lane = threadIdx.x % group_chunks;
  for (int segment = lane; segment < stored_weights(stored, layout); segment += group_chunks) {
    if (!is_valid_weight(supplied_weight(stored, layout, member, segment))) note_fault(fault, member / layout.members);
  }
  for (int chunk = lane; chunk < layout.chunks; chunk += group_chunks) {
    const int segment = layout.segment_ending_at(chunk);
    weights[member * layout.chunks + chunk] = segment >= 0 ? supplied_weight(stored, layout, member, segment) : 0;
  }
}

Index faulty_row(const Gpu& gpu, const Index* fault) {
  Index row = -1;
  gpu.download(&row, fault, sizeof(row));
  return row;
}

}  // namespace

void pack_values(const Gpu& gpu, const Layout& layout, const Items& items, std::int8_t* values, Index* fault) {
  const Index members = items.rows.size() * layout.members;
  gpu.set_bytes(fault, -1, sizeof(*fault));
  visit(items.dtype, [&]<class T>(T) {
    launch(gpu, "quantising", values_kernel<T>, {ceil_div(members * warp_size, block_threads), block_threads}, layout,
           static_cast<const T*>(items.values), members, values, fault);
  });
  if (!is_float(items.dtype)) return;
  if (const Index row = faulty_row(gpu, fault); row >= 0) reject_values(items, row);
}

void pack_weights(const Gpu& gpu, const Layout& layout, const Items& items, const std::int8_t* values, double* weights,
                  Index* fault) {
  const Index members = items.rows.size() * layout.members;
  const Grid grid{ceil_div(members * group_chunks, block_threads), block_threads};
  if (!items.weights.values)
    return launch(gpu, "weighing", default_weights_kernel, grid, layout, values, members, weights);
  gpu.set_bytes(fault, -1, sizeof(*fault));
  launch(gpu, "weighing", supplied_weights_kernel, grid, layout, items.weights, members, weights, fault);
  if (const Index row = faulty_row(gpu, fault); row >= 0) reject_weights(items, row);
}

}  // namespace rankfold::score
