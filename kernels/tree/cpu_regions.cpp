#include <atomic>
#include <numeric>

#include "kernels/tree/routing.hpp"

namespace rankfold::tree {
namespace {

constexpr Index least_chunk_rows = 1 << 14;

void include(Extent& extent, const Extent& other) {
  for (int key = 0; key < Extent::size; ++key) extent.keys[key] = std::min(extent.keys[key], other.keys[key]);
}

}  // namespace

template <class T>
void take_samples(const Cpu&, const Sampling<T>& sampling) {
  for (Index sample = 0; sample < sampling.count(); ++sample) sampling.take(sampling.first() + sample);
}

template <class T>
void extend(const Cpu& cpu, const Rows<T>& rows, Index first_index, Extent* extent) {
  std::vector by_thread(cpu.threads(), Extent::empty());
  parallel_for(cpu.threads(), rows.count, least_chunk_rows, [&](Range part, int thread) {
    Box<T> box = Box<T>::empty();
    Index least_index = INT64_MAX;
    for (Index row = part.begin; row < part.end; ++row) {
      if (!rows.centre(row).finite()) continue;
      box.include(rows.box(row));
      least_index = std::min(least_index, first_index + row);
    }
    include(by_thread[thread], Extent::of(box, least_index));
  });
  for (const Extent& part : by_thread) include(*extent, part);
}

template <class T>
void count_places(const Cpu& cpu, const Regions<T>& regions, const Rows<T>& rows, Index first_index, Index* total) {
  parallel_for(cpu.threads(), rows.count, least_chunk_rows, [&](Range part, int) {
    Index places = 0;
    for (Index row = part.begin; row < part.end; ++row) {
      regions.for_each_holder(rows.centre(row), first_index + row, [&](int) { ++places; });
    }
    std::atomic_ref(*total) += places;
  });
}

void unsort(const Cpu& cpu, const Unsorting& job) {
  const Index bytes = job.width * Index{sizeof(Index)};
  parallel_for(cpu.threads(), job.count, least_chunk_rows, [&](Range part, int) {
    for (Index row = part.begin; row < part.end; ++row) {
      std::copy_n(job.sorted + row * bytes, bytes, job.in_order + (job.indices[row] - job.first_index) * bytes);
    }
  });
}

Index sort_run_bytes(const Cpu&, Index) { return 0; }

template <class T>
void sort_run(const Cpu& cpu, const Regions<T>& regions, const Run<T>& run, Index places, Scratch) {
  const Routes routes = route(cpu, ToHolders<T>{regions, run.rows, run.first_index}, regions.count);
  if (routes.items.size() > places) throw std::logic_error("a run took more places than were counted");
  std::ranges::copy(routes.counts, run.counts);
  std::vector<Index> starts{0};
  std::partial_sum(routes.counts.begin(), routes.counts.end(), std::back_inserter(starts));
  const Place* order = routes.items.data();
  parallel_for(cpu.threads(), regions.count, 1, [&](Range task, int) {
    const Range slice{starts[task.begin], starts[task.end]};
    if (slice.empty()) return;
    Box<T> box = Box<T>::empty();
    for (Index place = slice.begin; place < slice.end; ++place) {
      run.put(place, order[place]);
      box.include(run.rows.box(order[place]));
    }
    include(run.extents[task.begin], Extent::of(box, run.indices[slice.begin]));
  });
}

template void take_samples(const Cpu&, const Sampling<float>&);
template void take_samples(const Cpu&, const Sampling<double>&);
template void extend(const Cpu&, const Rows<float>&, Index, Extent*);
template void extend(const Cpu&, const Rows<double>&, Index, Extent*);
template void count_places(const Cpu&, const Regions<float>&, const Rows<float>&, Index, Index*);
template void count_places(const Cpu&, const Regions<double>&, const Rows<double>&, Index, Index*);
template void sort_run(const Cpu&, const Regions<float>&, const Run<float>&, Index, Scratch);
template void sort_run(const Cpu&, const Regions<double>&, const Run<double>&, Index, Scratch);

}  // namespace rankfold::tree
