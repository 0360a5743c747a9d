// Finds equal rows. They tie, which no prefilter can settle, and some galleries are full of them. A warp takes a row.

#include "core/gpu/cuda_launch.cuh"
#include "core/gpu/cuda_warp.cuh"
#include "kernels/search/cuda/steps.hpp"

namespace rankfold::search {
namespace {

constexpr const char* doing = "finding equal rows";
constexpr int row_warps = 8;
constexpr int block_threads = row_warps * warp_size;

__device__ Index row_of_warp() { return Index{blockIdx.x} * row_warps + warp_number(); }

__global__ void __launch_bounds__(block_threads) hash_kernel(Stored rows, DenseRoom room) {
  const Index row = row_of_warp();
  if (row >= rows.count) return;
  unsigned long long hash = 0;
  for (Index dim = lane_number(); dim < rows.dims; dim += warp_size) {
    const unsigned long long mixed = (bits_as<unsigned long long>(rows.at(row, dim)) ^ dim) * 0x9e3779b97f4a7c15;
    hash += (mixed ^ mixed >> 32) * 0xbf58476d1ce4e5b9;
  }
  const auto slot = static_cast<int>(warp_sum(hash) >> 32 & (room.slots - 1));
  if (lane_number() > 0) return;
  room.slot_of_row[row] = slot;
  atomicMin(reinterpret_cast<unsigned*>(room.firsts + slot), static_cast<unsigned>(row));
}

// A row that equals the first in its slot gets the column -1 for now.
__global__ void __launch_bounds__(block_threads) distinguish_kernel(Stored rows, DenseRoom room) {
  const Index row = row_of_warp();
  if (row >= rows.count) return;
  const Index first = room.firsts[room.slot_of_row[row]];
  bool equal = first != row;
  for (Index dim = lane_number(); equal && dim < rows.dims; dim += warp_size)
    equal = rows.at(row, dim) == rows.at(first, dim);
  const bool repeats = __all_sync(whole_warp, equal);
  if (lane_number() > 0) return;
  const int column = repeats ? -1 : atomicAdd(room.distinct_count, 1);
  room.columns[row] = column;
  if (!repeats) room.distinct[column] = static_cast<int>(row);
}

__global__ void __launch_bounds__(block_threads) share_columns_kernel(Index rows, DenseRoom room) {
  const Index row = Index{blockIdx.x} * block_threads + threadIdx.x;
  if (row < rows && room.columns[row] < 0) room.columns[row] = room.columns[room.firsts[room.slot_of_row[row]]];
}

}  // namespace

void find_distinct_rows(const Gpu& gpu, const Stored& gallery, const DenseRoom& room) {
  const Index rows = gallery.count;
  const Grid warp_for_each{ceil_div(rows, row_warps), block_threads};
  gpu.set_bytes(room.firsts, 0xff, room.slots * Index{sizeof(int)});
  gpu.set_bytes(room.distinct_count, 0, sizeof(int));
  launch(gpu, doing, hash_kernel, warp_for_each, gallery, room);
  launch(gpu, doing, distinguish_kernel, warp_for_each, gallery, room);
  launch(gpu, doing, share_columns_kernel, {ceil_div(rows, block_threads), block_threads}, rows, room);
}

}  // namespace rankfold::search
