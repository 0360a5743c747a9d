#include "core/gpu/cuda_for_each.cuh"
#include "kernels/nearest/batch.hpp"

namespace rankfold {

template void for_each(const Gpu&, Index, const nearest::JoinPairs&);
template void for_each(const Gpu&, Index, const nearest::MatchInClouds<double>&);
template void for_each(const Gpu&, Index, const nearest::MatchInClouds<float>&);
template void for_each(const Gpu&, Index, const nearest::WriteReport<double>&);
template void for_each(const Gpu&, Index, const nearest::WriteReport<float>&);
template void for_each(const Gpu&, Index, const nearest::WriteFigures&);

namespace nearest {
namespace {

/// A block's warps have the same queries, a few for each lane, and share out the chunks of the reference.
constexpr int lanes = 32, block_warps = 8, block_threads = lanes * block_warps;
constexpr int own_queries = 4, block_queries = lanes * own_queries, chunk_rows = 16, stage_rows = 512;

// Only each chunk's least square is found at first. The first chunk that has the least of all is then measured again.
template <class T>
__global__ void __launch_bounds__(block_threads) match_once_kernel(const __grid_constant__ MatchInClouds<T> job) {
  __shared__ Point<T> stage[stage_rows];
  __shared__ Candidate<T> found[block_warps][block_queries];
  const Index blocks = ceil_div(job.query_rows, block_queries), cloud = blockIdx.x / blocks;
  const Index first_query = blockIdx.x % blocks * block_queries;
  const auto rows = static_cast<int>(job.reference_rows);
  const int lane = threadIdx.x % lanes, warp = threadIdx.x / lanes;
  const auto query_at = [&](int i) {
    return job.queries.scaled(cloud * job.query_rows + min(first_query + i, job.query_rows - 1));
  };
  const auto point_at = [&](int row) {
    return row < rows ? job.reference.scaled(cloud * rows + row) : Vector<T>{NAN, NAN, NAN};
  };
  Vector<T> queries[own_queries];
  Candidate<T> best[own_queries];
#pragma unroll
  for (int i = 0; i < own_queries; ++i) {
    queries[i] = query_at(i * lanes + lane);
    best[i] = {infinity<T>, nowhere};
  }
  for (int first = 0; first < rows; first += stage_rows) {
    __syncthreads();
#pragma unroll 1
    for (int i = threadIdx.x; i < stage_rows; i += block_threads) stage[i].at = point_at(first + i);
    __syncthreads();
    for (int chunk = warp * chunk_rows; chunk < min(stage_rows, rows - first); chunk += block_warps * chunk_rows) {
      T least[own_queries];
#pragma unroll
      for (int row = 0; row < chunk_rows; ++row) {
        const Point<T> point = stage[chunk + row];
#pragma unroll
        for (int i = 0; i < own_queries; ++i) {
          const T squared = squared_length(queries[i] - point.at);
          least[i] = row == 0 ? squared : fmin(least[i], squared);
        }
      }
#pragma unroll
      for (int i = 0; i < own_queries; ++i) {
        if (least[i] < best[i].squared) best[i] = {least[i], static_cast<Place>(first + chunk)};
      }
    }
  }
#pragma unroll
  for (int i = 0; i < own_queries; ++i) found[warp][i * lanes + lane] = best[i];
  __syncthreads();
  if (threadIdx.x >= block_queries || first_query + threadIdx.x >= job.query_rows) return;
  Candidate<T> winner = found[0][threadIdx.x];
  for (const auto& of_warp : found) {
    const Candidate<T> other = of_warp[threadIdx.x];
    if (other.squared < winner.squared || (other.squared == winner.squared && other.place < winner.place))
      winner = other;
  }
  Match<T> match = Match<T>::none();
  const Vector<T> at = query_at(threadIdx.x);
#pragma unroll 4
  for (int i = chunk_rows - 1; winner.squared <= job.greatest_square && i >= 0; --i) {
    const Vector<T> offset = at - point_at(winner.place + i);
    if (squared_length(offset) == winner.squared) match = {winner.squared, offset, winner.place + i};
  }
  job.matches[cloud * job.query_rows + first_query + threadIdx.x] = match;
}

template <class T>
__global__ void __launch_bounds__(PartialSums::parts) sum_clouds_kernel(CloudSumming<T> job) {
  extern __shared__ PartialSums parts[];
  parts[threadIdx.x] = job.part_of(blockIdx.x, threadIdx.x);
  __syncthreads();
  if (threadIdx.x == 0) job.add_up(blockIdx.x, parts);
}

}  // namespace

template <class T>
void sum_clouds(const Gpu& gpu, const CloudSumming<T>& job, Index clouds) {
  launch(gpu, "summing distances", sum_clouds_kernel<T>,
         {clouds, PartialSums::parts, PartialSums::parts * sizeof(PartialSums)}, job);
}

template void sum_clouds(const Gpu&, const CloudSumming<float>&, Index);
template void sum_clouds(const Gpu&, const CloudSumming<double>&, Index);

template <class T>
void match_once(const Gpu& gpu, const MatchInClouds<T>& job, Index clouds) {
  launch(gpu, "matching clouds", match_once_kernel<T>,
         {clouds * ceil_div(job.query_rows, block_queries), block_threads}, job);
}

template void match_once(const Gpu&, const MatchInClouds<float>&, Index);
template void match_once(const Gpu&, const MatchInClouds<double>&, Index);

}  // namespace nearest
}  // namespace rankfold
