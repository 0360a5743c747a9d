#include <algorithm>
#include <vector>

#include "core/parallel.hpp"
#include "core/simd.hpp"
#include "kernels/nearest/nearest.hpp"

namespace rankfold::nearest {
namespace {

constexpr Index search_chunk = 1024;
constexpr Index copy_chunk = 1 << 14;

}  // namespace

template <class T>
void search(const Cpu& cpu, const Tree<T>& tree, const Queries<T>& queries, const Matching<T>& matching) {
  parallel_for(cpu.threads(), queries.count, search_chunk, [&](Range part, int) {
    vectorised([&](auto) {
      // The last query's winner is a good first bound, and costs less than a descent.
      Search<T> last = matching.start(tree, queries.points[part.begin]);
      for (Index i = part.begin; i < part.end; ++i) {
        const Point<T> query = queries.points[i];
        Search<T> search = matching.start(tree, query);
        if (last.found()) search.try_point(last.place());
        search.try_tree(last.found() ? no_link : search.try_likely_leaf());
        matching.finish(tree, query, search);
        last = search;
      }
    });
  });
}

template <class T>
void clear(const Cpu&, Match<T>* matches, Index count) {
  std::fill_n(matches, count, Match<T>::none());
}

template <class T>
void merge(const Cpu& cpu, Match<T>* into, const Match<T>* from, Index count) {
  parallel_for(cpu.threads(), count, copy_chunk, [&](Range part, int) {
    for (Index i = part.begin; i < part.end; ++i) {
      if (from[i].beats(into[i])) into[i] = from[i];
    }
  });
}

template <class T>
Tally report(const Cpu& cpu, const Report<T>& job, Scratch) {
  std::vector<Tally> by_thread(cpu.threads());
  parallel_for(cpu.threads(), job.queries.count, copy_chunk, [&](Range part, int thread) {
    Tally tally;
    for (Index row = part.begin; row < part.end; ++row) tally.include(job.write(row));
    by_thread[thread].include(tally);
  });
  Tally total;
  for (const Tally& tally : by_thread) total.include(tally);
  return total;
}

template <class T>
void count_bins(const Cpu&, const T* distances, Index count, double bins_per_unit, Index* counts) {
  for (Index i = 0; i < count; ++i) {
    if (std::isfinite(distances[i])) ++counts[static_cast<int>(distances[i] * bins_per_unit)];
  }
}

template void search(const Cpu&, const Tree<float>&, const Queries<float>&, const Matching<float>&);
template void search(const Cpu&, const Tree<double>&, const Queries<double>&, const Matching<double>&);
template void clear(const Cpu&, Match<float>*, Index);
template void clear(const Cpu&, Match<double>*, Index);
template void merge(const Cpu&, Match<float>*, const Match<float>*, Index);
template void merge(const Cpu&, Match<double>*, const Match<double>*, Index);
template Tally report(const Cpu&, const Report<float>&, Scratch);
template Tally report(const Cpu&, const Report<double>&, Scratch);
template void count_bins(const Cpu&, const float*, Index, double, Index*);
template void count_bins(const Cpu&, const double*, Index, double, Index*);

}  // namespace rankfold::nearest
