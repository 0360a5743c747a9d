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
__global__ void __launch_bounds__(block_threads) hash_kernel(Stored rows, DenseRoom room, Index slots) {
  const Index row = own_row<lanes>();
  if (row >= rows.count) return;
  unsigned long long hash = 0;
  for (Index dim = threadIdx.x % lanes; dim < rows.dims; dim += lanes) {
    const unsigned long long mixed = (bits_as<unsigned long long>(rows.at(row, dim)) ^ dim) * 0x9e3779b97f4a7c15;
    hash += (mixed ^ mixed >> 32) * 0xbf58476d1ce4e5b9;
  }
  if constexpr (lanes > 1) hash = warp_sum(hash);
  if (threadIdx.x % lanes > 0) return;
  const int slot = room.slot_of_row[row] = static_cast<int>(hash >> 32 & (slots - 1));
  auto* first = reinterpret_cast<unsigned*>(room.firsts + slot);
  // Copies would queue at their slot.
  if (row < __ldcg(first)) atomicMin(first, static_cast<unsigned>(row));
}

// A row that equals the first in its slot gets the column -1 for now.
template <int lanes>
__global__ void __launch_bounds__(block_threads) distinguish_kernel(Stored rows, DenseRoom room) {
  const Index row = own_row<lanes>();
  if (row >= rows.count) return;
  const Index first = room.firsts[room.slot_of_row[row]];
  bool repeats = first != row;
  for (Index dim = threadIdx.x % lanes; repeats && dim < rows.dims; dim += lanes)
    repeats = rows.at(row, dim) == rows.at(first, dim);
  if constexpr (lanes > 1) repeats = __all_sync(whole_warp, repeats);
  if (threadIdx.x % lanes > 0) return;
  const int column = repeats ? -1 : atomicAdd(room.distinct_count, 1);
  room.columns[row] = column;
  if (!repeats) room.distinct[column] = static_cast<int>(row);
}

__global__ void __launch_bounds__(block_threads) share_columns_kernel(Index rows, DenseRoom room) {
  const Index row = own_row<1>();
  if (row < rows && room.columns[row] < 0) room.columns[row] = room.columns[room.firsts[room.slot_of_row[row]]];
}

}  // namespace

void find_distinct_rows(const Gpu& gpu, const Stored& gallery, const DenseRoom& room) {
  const Index rows = gallery.count, slots = hash_slots_for(rows);
  const bool are_short = gallery.dims <= short_row;
  const Grid grid{ceil_div(rows * (are_short ? 1 : warp_size), block_threads), block_threads};
  gpu.set_bytes(room.firsts, 0xff, slots * Index{sizeof(int)});
  gpu.set_bytes(room.distinct_count, 0, sizeof(int));
  launch(gpu, doing, are_short ? hash_kernel<1> : hash_kernel<warp_size>, grid, gallery, room, slots);
  launch(gpu, doing, are_short ? distinguish_kernel<1> : distinguish_kernel<warp_size>, grid, gallery, room);
  launch(gpu, doing, share_columns_kernel, {ceil_div(rows, block_threads), block_threads}, rows, room);
}

}  // namespace rankfold::search
