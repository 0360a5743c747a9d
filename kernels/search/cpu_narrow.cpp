// The best of a few short rows. A prefilter would cost more than all their pairs do, with a probe in each vector lane.

#include "core/parallel.hpp"
#include "core/simd.hpp"
#include "kernels/exact/operand.hpp"
#include "kernels/search/cpu_steps.hpp"

namespace rankfold::search {
namespace {

constexpr Index most_products = 4096, turn_probes = 1024;

/// Sums count as costs: the less, the better.
template <bool l2, int lanes>
struct Best {
  double cost[lanes], second[lanes], row[lanes] = {};

  /// `probes` are dimension by dimension.
  Best(const double* probes, std::span<const double> gallery, Index dims) {
    for (int lane = 0; lane < lanes; ++lane) cost[lane] = second[lane] = INFINITY;
    double number = 0;
    for (const double* values = gallery.data(); values != gallery.data() + gallery.size(); values += dims, ++number) {
      double sums[lanes];
#pragma omp simd
      for (int lane = 0; lane < lanes; ++lane) sums[lane] = add_term<l2>(0, values[0], probes[lane]);
      for (Index dim = 1; dim < dims; ++dim) {
#pragma omp simd
        for (int lane = 0; lane < lanes; ++lane)
          sums[lane] = add_term<l2>(sums[lane], values[dim], probes[dim * lanes + lane]);
      }
#pragma omp simd
      for (int lane = 0; lane < lanes; ++lane) {
        const double own = l2 ? sums[lane] : -sums[lane], before = cost[lane];
        const double worse = own < before ? before : own, leader = own < before ? number : 0;
        second[lane] = worse < second[lane] ? worse : second[lane];
        row[lane] = leader > row[lane] ? leader : row[lane];
        cost[lane] = own < before ? own : before;
      }
    }
  }
};

template <bool l2, int lanes>
void assign_some(const Plan& plan, const Vectors& probes, Range some, const Vectors& gallery,
                 std::span<const double> wide, topk::Lists lists) {
  const Index dims = plan.dims;
  std::vector<double> room(lanes * dims), turned(lanes * dims);
  for (Index first = some.begin; first < some.end; first += lanes) {
    const Index count = std::min<Index>(lanes, some.end - first);
    const double* values =
        exact::elements_as({probes.values, probes.dtype}, {first * dims, (first + count) * dims}, room.data());
    for (Index lane = 0; lane < count; ++lane) {
      for (Index dim = 0; dim < dims; ++dim) turned[dim * lanes + lane] = values[lane * dims + dim];
    }
    const Best<l2, lanes> best(turned.data(), wide, dims);
    for (Index lane = 0; lane < count; ++lane) {
      if (!std::isfinite(best.cost[lane])) WideRow().load(plan.measure, dims, probes, first + lane);
      const auto key = [&](double cost) { return key_of<l2>(plan.measure, l2 ? cost : -cost, 0, 0); };
      topk::Match match{key(best.cost[lane]), static_cast<Index>(best.row[lane])};
      // Sums that differ may have one root, and then the first row wins.
      const bool may_tie = l2 && best.second[lane] <= best.cost[lane] * (1 + 0x1p-48);
      for (Index row = 0; may_tie && row < match.index; ++row) {
        double sum = 0;
        for (Index dim = 0; dim < dims; ++dim)
          sum = add_term<l2>(sum, wide[row * dims + dim], values[lane * dims + dim]);
        if (key(sum) == match.score) match.index = row;
      }
      match.index += gallery.rows.begin;
      if (match.score >= plan.selection.min_score && ranks_before(match, lists[first + lane]))
        lists.set(first + lane, match);
    }
  }
}

}  // namespace

bool is_narrow(const Plan& plan, const Vectors& probes, const Vectors& gallery) {
  // Only sums of float64 can overflow.
  return plan.assigns && !is_cosine(plan.measure) && probes.dtype != DType::float64 &&
         gallery.dtype != DType::float64 && gallery.rows.size() * (plan.dims + 2) <= most_products;
}

void assign_narrow(const Cpu& cpu, const Plan& plan, const Vectors& probes, const Vectors& gallery, topk::Lists lists) {
  std::vector<double> wide;
  WideRow row;
  for (Index i = 0; i < gallery.rows.size(); ++i) {
    row.load(plan.measure, plan.dims, gallery, i);
    wide.insert(wide.end(), row.values.begin(), row.values.end());
  }
  parallel_for(cpu.threads(), plan.probes, turn_probes, [&](Range some, int) {
    vectorised([&](auto tag) {
      constexpr int lanes = tag.vector_bytes;
      is_l2(plan.measure) ? assign_some<true, lanes>(plan, probes, some, gallery, wide, lists)
                          : assign_some<false, lanes>(plan, probes, some, gallery, wide, lists);
    });
  });
}

}  // namespace rankfold::search
