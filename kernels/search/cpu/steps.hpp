#pragma once

// The steps that the CPU's searcher is made of.

#include <functional>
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

// codes.cpp

/// Quantises some of the vectors into the codes' first rows, and checks that they are finite. For probes it also writes
/// their terms.
void quantise(const Cpu& cpu, const Frame& frame, Side side, const Vectors& vectors, Range rows,
              const topk::QuantisedCodes& into, double* terms);

// exact.cpp

/// What a row is multiplied by.
double unit_of(Measure measure, Index dims, const Vectors& vectors, Index row);

/// A row in float64, scaled.
struct WideRow {
  std::vector<double> values;
  double squares = 0;

  /// It checks that the row is finite.
  void load(Measure measure, Index dims, const Vectors& vectors, Index row);
};

/// Its probe and its row count within their vectors.
struct ScatteredPair {
  int probe, row;
  double key = 0;
};

void compute_keys(Measure measure, Index dims, const Vectors& probes, const Vectors& gallery,
                  std::span<ScatteredPair> pairs);

// dense.cpp

/// Takes a probe's matches, which it may leave in any order, and returns the match that another must beat.
using Deliver = std::function<topk::Match(Index probe, std::vector<topk::Match>& matches)>;

/// Computes every pair of some probes and rows, and checks that both are finite.
void compute_densely(const Plan& plan, const Vectors& probes, std::span<const Index> which, const Vectors& gallery,
                     Range rows, const Deliver& deliver);

// narrow.cpp

/// The prefilter that assigns probes to the best of a few short rows, in float32.
class NarrowGallery {
 public:
  NarrowGallery(Measure measure, Index dims, const Vectors& gallery);

  /// Lists each probe with the row that is surely its best, or else as doubtful. So is any that is not finite.
  void assign(const Vectors& probes, Range some, std::vector<ScatteredPair>& sure, std::vector<Index>& doubtful) const;

 private:
  double error_share() const { return static_cast<double>(dims_ + 8) * 0x1p-23; }
  template <int lanes>
  void assign_some(const Vectors& probes, Range some, std::vector<ScatteredPair>& sure,
                   std::vector<Index>& doubtful) const;

  Measure measure_;
  Index dims_;
  std::vector<double> centre_;
  /// Each is its own term of the score, its values about the centre, and its error for each unit of a probe's length.
  std::vector<float> rows_;
  std::vector<double> lengths_;
  double centre_length_ = 0;
  bool is_tame_ = true;
};

// estimates.cpp

/// The prefilter for so few probes that codes would not repay their making. Its bounds are keys, and it drops those
/// below `least_keys` too. It checks that the rows are finite, and counts survivors from the first.
void prefilter_stored(Measure measure, std::span<const WideRow> probes, const Vectors& gallery, Range rows,
                      std::span<const double> least_keys, const topk::Prefiltering& into);

}  // namespace rankfold::search
