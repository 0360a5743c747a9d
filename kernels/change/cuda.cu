#include "kernels/change/change.hpp"
#include "kernels/change/raster.hpp"
#include "kernels/tree/cuda_routing.cuh"

namespace rankfold::change {
namespace {

constexpr int rows_per_reporting_thread = 16;

__global__ void write_report(Report job, Tally* total, NormalTally* normals) {
  Tallies tally;
  for (Index row = tree::thread_number(); row < job.cores.count; row += gridDim.x * tree::block_threads) {
    tally.include(job.write(row));
  }
  tally = warp_include(tally);
  if (lane_number() != 0) return;
  tree::atomic_add(total->measured, tally.changes.measured);
  tree::atomic_add(total->significant, tally.changes.significant);
  tree::atomic_add(total->walls, tally.changes.walls);
  tree::atomic_add(normals->normals, tally.normals.normals);
  tree::atomic_add(normals->level, tally.normals.level);
  tree::atomic_add(normals->cut_off, tally.normals.cut_off);
}

}  // namespace

template <class Step>
void for_each_core(const Gpu& gpu, const Step& step) {
  for_each(gpu, step.cores.count, step);
}

void report(const Gpu& gpu, const Report& job, Tally* total, NormalTally* normals) {
  tree::launch_threads(gpu, "reporting change", write_report, ceil_div(job.cores.count, rows_per_reporting_thread), job,
                       total, normals);
}

template void for_each_core(const Gpu&, const GatherBalls&);
template void for_each_core(const Gpu&, const ImproveNormals&);
template void for_each_core(const Gpu&, const GatherCylinders&);
template void for_each_core(const Gpu&, const SettleNormals&);
template void for_each_core(const Gpu&, const PointUp&);
template void for_each_core(const Gpu&, const Compare&);
template void for_each_core(const Gpu&, const MarkBoxes&);
template void for_each_core(const Gpu&, const FollowLines&);

}  // namespace rankfold::change

template rankfold::tree::Routes rankfold::tree::route(const Gpu&, const change::ToRanksOnLines&, int);
template void rankfold::for_each(const Gpu&, Index, const change::NoteMetLines&);
template void rankfold::for_each(const Gpu&, Index, const change::SumHeights&);
