// Finds equal rows. They tie, which no prefilter can settle, and some galleries are full of them.
// A warp takes a row, or a lane a short one.

#include "core/gpu/cuda_launch.cuh"
#include "core/gpu/cuda_warp.cuh"
#include "kernels/search/cuda/steps.hpp"

namespace rankfold::search {
namespace {

constexpr const char* doing = "finding equal rows";
constexpr int block_threads = 256;
constexpr Index short_row = 64;

template <int lanes>
__device__ Index own_row() {
  return (Index{blockIdx.x} * block_threads + threadIdx.x) / lanes;
}

template <int lanes>
__global__ void __launch_bounds__(block_threads) hash_kernel(Stored rows, DistinctRoom room, Index slots) {
  const Index row = own_row<lanes>();
  if (row >= rows.count) return;
  unsigned long long hash = 0;
  visit(rows.dtype, [&]<class T>(T) {
    const T* values = static_cast<const T*>(rows.values) + row * rows.dims;
#pragma unroll 4
    for (Index dim = threadIdx.x % lanes; dim < rows.dims; dim += lanes) {
      const auto word = bits_as<unsigned long long>(static_cast<double>(values[dim]));
      const unsigned long long mixed = (word ^ dim) * 0x9e3779b97f4a7c15;
      hash += (mixed ^ mixed >> 32) * 0xbf58476d1ce4e5b9;
    }
  });
  if constexpr (lanes > 1) hash = warp_sum(hash);
  if (threadIdx.x % lanes > 0) return;
  const int slot = room.slot_of_row[row] = static_cast<int>(hash >> 32 & (slots - 1));
  auto* first = reinterpret_cast<unsigned*>(room.firsts + slot);
  // Copies would queue at their slot.
  if (row < __ldcg(first)) atomicMin(first, static_cast<unsigned>(row));
}

// A row that equals the first in its slot gets the column -1 for now.
template <int lanes>
__global__ void __launch_bounds__(block_threads) distinguish_kernel(Stored rows, DistinctRoom room) {
  const Index row = own_row<lanes>();
  if (row >= rows.count) return;
  const Index first = room.firsts[room.slot_of_row[row]];
  bool repeats = first != row;
  visit(rows.dtype, [&]<class T>(T) {
    const T *own = static_cast<const T*>(rows.values) + row * rows.dims, *other = own + (first - row) * rows.dims;
#pragma unroll 4
    for (Index dim = threadIdx.x % lanes; first != row && dim < rows.dims; dim += lanes)
      repeats &= static_cast<double>(own[dim]) == static_cast<double>(other[dim]);
  });
  if constexpr (lanes > 1) repeats = __all_sync(whole_warp, repeats);
  if (threadIdx.x % lanes == 0) room.columns[row] = repeats ? -1 : 0;
}

// A lane takes a row, so that a warp's additions to the count become one.
__global__ void __launch_bounds__(block_threads) number_kernel(Range rows, DistinctRoom room) {
  const Index row = own_row<1>();
  if (row >= rows.size() || room.columns[row] < 0) return;
  room.distinct[room.columns[row] = atomicAdd(room.count, 1)] = static_cast<int>(rows.begin + row);
}

__global__ void __launch_bounds__(block_threads) share_columns_kernel(Index rows, DistinctRoom room) {
  const Index row = own_row<1>();
  if (row < rows && room.columns[row] < 0) room.columns[row] = room.columns[room.firsts[room.slot_of_row[row]]];
}

}  // namespace

ProbeSet find_distinct_rows(const Gpu& gpu, const Stored& gallery, Range rows, const DistinctRoom& room) {
  const Stored some{static_cast<const std::byte*>(gallery.values) + rows.begin * gallery.dims * size_of(gallery.dtype),
                    gallery.dtype, rows.size(), gallery.dims};
  const Index slots = hash_slots_for(some.count);
  const bool are_short = some.dims <= short_row;
  const Grid grid{ceil_div(some.count * (are_short ? 1 : warp_size), block_threads), block_threads};
  gpu.set_bytes(room.firsts, 0xff, slots * Index{sizeof(int)});
  gpu.set_bytes(room.count, 0, sizeof(int));
  launch(gpu, doing, are_short ? hash_kernel<1> : hash_kernel<warp_size>, grid, some, room, slots);
  launch(gpu, doing, are_short ? distinguish_kernel<1> : distinguish_kernel<warp_size>, grid, some, room);
  launch(gpu, doing, number_kernel, {ceil_div(some.count, block_threads), block_threads}, rows, room);
  launch(gpu, doing, share_columns_kernel, {ceil_div(some.count, block_threads), block_threads}, some.count, room);
  return {gpu.fetch(room.count, 1).front(), room.distinct};
}

}  // namespace rankfold::search
