#pragma once

// The steps that the CPU's searcher is made of.

#include <array>
#include <vector>

#include "kernels/search/search.hpp"
#include "kernels/topk/cpu_prefilter.hpp"

namespace rankfold::search {

/// Adds up `term(dim)` in any order, in enough vectors to hide an addition's latency.
template <class T, class Term>
T sum_of(Index dims, const Term& term) {
  const Index part = dims / 64 * 16, dim = 4 * part;
  T first = 0, second = 0, third = 0, fourth = 0;
  if (part > 0) {
#pragma omp simd reduction(+ : first, second, third, fourth)
    for (Index i = 0; i < part; ++i) {
      first += term(i);
      second += term(part + i);
      third += term(2 * part + i);
      fourth += term(3 * part + i);
    }
  }
  T sum = (first + second) + (third + fourth);
#pragma omp simd reduction(+ : sum)
  for (Index rest = dim; rest < dims; ++rest) sum += term(rest);
  return sum;
}

// cpu_codes.cpp

/// Quantises some of the vectors into the codes' first rows, and checks that they are finite. For probes it also writes
/// their terms.
void quantise(const Cpu& cpu, const Frame& frame, Side side, const Vectors& vectors, Range rows,
              const topk::QuantisedCodes& into, double* terms);

// cpu_exact.cpp

/// A row in float64, scaled.
struct WideRow {
  std::vector<double> values;
  double squares = 0;

  /// It checks that the row is finite.
  void load(Measure measure, Index dims, const Vectors& vectors, Index row);
};

/// A few gallery rows in float64, one in each vector lane, so that their sums can be taken in order.
class WideRows {
 public:
  static constexpr int lanes = 16;
  using Keys = std::array<double, lanes>;

  WideRows(Measure measure, Index dims) : measure_(measure), dims_(dims) {}

  void load(const Vectors& gallery, Range rows);
  Keys keys(const WideRow& probe) const;

 private:
  Measure measure_;
  Index dims_;
  std::vector<Keys> values_;
  Keys squares_{};
};

/// Its probe and its row count within their vectors.
struct ScatteredPair {
  int probe, row;
  double key = 0;
};

void compute_keys(Measure measure, Index dims, const Vectors& probes, const Vectors& gallery,
                  std::span<ScatteredPair> pairs);

// cpu_narrow.cpp

/// Whether the plan assigns probes to so few values that it is best to compute every pair, as the second does.
bool is_narrow(const Plan& plan, const Vectors& probes, const Vectors& gallery);
void assign_narrow(const Cpu& cpu, const Plan& plan, const Vectors& probes, const Vectors& gallery, topk::Lists lists);

// cpu_estimates.cpp

/// The prefilter for so few probes that codes would not repay their making. Its bounds are keys, and it drops those
/// below `least_keys` too. It checks that the rows are finite, and counts survivors from the first.
void prefilter_stored(Measure measure, std::span<const WideRow> probes, const Vectors& gallery, Range rows,
                      std::span<const double> least_keys, const topk::Prefiltering& into);

}  // namespace rankfold::search
