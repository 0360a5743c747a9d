#include <algorithm>
#include <atomic>
#include <vector>

#include "core/cpu/parallel.hpp"
#include "core/cpu/simd.hpp"
#include "kernels/nearest/nearest.hpp"

namespace rankfold::nearest {
namespace {

constexpr Index search_chunk = 1024;
constexpr Index copy_chunk = 1 << 14;

template <class Formula, bool is_periodic, class T>
void search_for_best(const Target<T>& target, const Queries<T>& queries, const Matching<T>& matching, Range part) {
  vectorised([&](auto) {
    Place last = nowhere;
    for (Index i = part.begin; i < part.end; ++i)
      last = find_best<Formula, is_periodic>(target, queries.points[i], matching, last);
  });
}

template <bool is_periodic, class T>
void search_for_points(const Target<T>& target, const Queries<T>& queries, const Matching<T>& matching, Range part) {
  if (matching.top == 1 && matching.excludes_self)
    return search_for_best<OtherPointFormula<T>, is_periodic>(target, queries, matching, part);
  if (matching.top == 1) return search_for_best<PointFormula<T>, is_periodic>(target, queries, matching, part);
  std::vector<Candidate<T>> room(matching.top);
  vectorised([&](auto) {
    for (Index i = part.begin; i < part.end; ++i)
      find_list<BestFew, is_periodic>(target, queries.points[i], matching, room.data(), 1);
  });
}

template <bool is_periodic, class T>
void search_for_pairs(const Tree<T>& tree, const Queries<T>& queries, const Pairing<T>& pairing, Range part) {
  vectorised([&](auto) {
    HeldPairs held;
    for (Index i = part.begin; i < part.end; ++i) {
      const Point<T> query = queries.points[i];
      const Index first = pairing.places[query.row];
      if (first < 0) continue;
      if (is_periodic && reaches_across(tree, query, pairing)) {
        find_pairs(pairing.period, tree, query, pairing, first, held);
      } else {
        find_pairs(tree::Open{}, tree, query, pairing, first, held);
      }
    }
  });
}

}  // namespace

template <class T>
void frame_triangles(const Cpu& cpu, const Tree<T>& tree, Frame<T>* frames) {
  parallel_for(cpu.threads(), tree.count / 3, copy_chunk, [&](Range part, int) {
    for (Index i = part.begin; i < part.end; ++i) frames[i] = frame_of(tree.points + 3 * i);
  });
}

template <class T>
Index search_work_bytes(const Cpu&, Index, int) {
  return 0;
}

template <class T>
void search(const Cpu& cpu, const Target<T>& target, const Queries<T>& queries, const Matching<T>& matching, Scratch) {
  parallel_for(cpu.threads(), queries.count, ceil_div(search_chunk, matching.top), [&](Range part, int) {
    if (target.frames) return search_for_best<TriangleFormula<T>, false>(target, queries, matching, part);
    if (matching.period.wraps()) return search_for_points<true>(target, queries, matching, part);
    search_for_points<false>(target, queries, matching, part);
  });
}

template <class T>
void pair_up(const Cpu& cpu, const Tree<T>& tree, const Queries<T>& queries, const Pairing<T>& pairing) {
  parallel_for(cpu.threads(), queries.count, search_chunk, [&](Range part, int) {
    if (pairing.period.wraps()) return search_for_pairs<true>(tree, queries, pairing, part);
    search_for_pairs<false>(tree, queries, pairing, part);
  });
}

template <class T>
void mark_wanted(const Cpu& cpu, const Queries<T>& queries, const Matching<T>& matching, Prospect<T>* prospects,
                 int count) {
  parallel_for(cpu.threads(), queries.count, copy_chunk, [&](Range part, int) {
    vectorised([&](auto) {
      for (Index i = part.begin; i < part.end; ++i) {
        const Point<T> query = queries.points[i];
        const Match<T> bar = matching.bar_for(query);
        if (matching.is_settled(query.at, bar)) continue;
        const std::int64_t key = ordered_key(bar.squared);
        for (Prospect<T>* prospect = prospects; prospect < prospects + count; ++prospect) {
          const std::atomic_ref greatest(prospect->bar_key);
          std::int64_t seen = greatest;
          if (key <= seen || !prospect->might_beat(query.at, bar, matching.period)) continue;
          while (key > seen && !greatest.compare_exchange_weak(seen, key)) {
          }
        }
      }
    });
  });
}

template <class T>
void clear(const Cpu&, Match<T>* matches, Index count) {
  std::fill_n(matches, count, Match<T>::none());
}

template <class T>
void merge(const Cpu& cpu, Match<T>* into, const Match<T>* from, Index count, int top) {
  parallel_for(cpu.threads(), count, copy_chunk, [&](Range part, int) {
    for (Index i = part.begin; i < part.end; ++i) {
      merge_lists(into + i * top, top, [&](int rank) { return from[i * top + rank]; });
    }
  });
}

template <class T>
Tally report(const Cpu& cpu, const Report<T>& job, Scratch) {
  std::vector<Tally> by_thread(cpu.threads());
  parallel_for(cpu.threads(), job.places(), copy_chunk, [&](Range part, int thread) {
    Tally tally;
    for (Index place = part.begin; place < part.end; ++place) tally.include(job.write(place));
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

template <class T>
void count_within(const Cpu&, const T* distances, Index count, T limit, Index* total) {
  *total += std::count_if(distances, distances + count, [&](T one) { return one <= limit && std::isfinite(one); });
}

RANKFOLD_NEAREST_KERNELS(Cpu, float);
RANKFOLD_NEAREST_KERNELS(Cpu, double);
template void pair_up(const Cpu&, const Tree<float>&, const Queries<float>&, const Pairing<float>&);
template void pair_up(const Cpu&, const Tree<double>&, const Queries<double>&, const Pairing<double>&);

}  // namespace rankfold::nearest
