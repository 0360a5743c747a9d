#include <vector>

#include "core/cpu/parallel.hpp"
#include "core/for_each.hpp"
#include "kernels/change/change.hpp"

namespace rankfold::change {
namespace {

constexpr Index copy_chunk = 1 << 14;

}  // namespace

template <class Step>
void for_each_core(const Cpu& cpu, const Step& step) {
  for_each(cpu, step.cores.count, step);
}

void report(const Cpu& cpu, const Report& job, Tally* total, NormalTally* normals) {
  std::vector<Tallies> by_chunk(ceil_div(job.cores.count, copy_chunk));
  parallel_for(cpu.threads(), job.cores.count, copy_chunk, [&](Range part, int) {
    Tallies tally;
    for (Index row = part.begin; row < part.end; ++row) tally.include(job.write(row));
    by_chunk[part.begin / copy_chunk] = tally;
  });
  for (const Tallies& tally : by_chunk) {
    total->include(tally.changes);
    normals->include(tally.normals);
  }
}

template void for_each_core(const Cpu&, const GatherBalls&);
template void for_each_core(const Cpu&, const ImproveNormals&);
template void for_each_core(const Cpu&, const GatherCylinders&);
template void for_each_core(const Cpu&, const SettleNormals&);
template void for_each_core(const Cpu&, const PointUp&);
template void for_each_core(const Cpu&, const Compare&);
template void for_each_core(const Cpu&, const MarkBoxes&);
template void for_each_core(const Cpu&, const FollowLines&);

}  // namespace rankfold::change
