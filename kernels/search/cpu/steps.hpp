#pragma once

// The steps that the CPU's searcher is made of.

#include <functional>
#include <vector>

#include "kernels/search/search.hpp"
#include "kernels/topk/cpu_prefilter.hpp"

namespace rankfold::search {

/// Any so many pairs fill a list, even if one is the probe's own row. It is 0 if more than that may be passed over.
inline Index sure_rank(const Plan& plan, const topk::Selection& selection) {
  const bool is_known = plan.top > 0 && !selection.exclude_earlier && !selection.row_labels.values;
  return is_known ? plan.top + selection.exclude_self : 0;
}

// codes.cpp

/// Quantises some of the vectors into the codes' first rows, and checks that they are finite. For probes it also writes
/// their terms.
void quantise(const Cpu& cpu, const Frame& frame, Side side, const Vectors& vectors, Range rows,
              const topk::QuantisedCodes& into, double* terms);

// exact.cpp

/// A row in float64, scaled, and padded with zeros to whole vectors.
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

/// It is fastest if they come probe by probe, and may reorder the pointers.
void compute_keys(Measure measure, Index dims, const Vectors& probes, const Vectors& gallery,
                  std::span<ScatteredPair*> pairs);

// dense.hpp

/// More survivors among so many rows would cost more one by one than all the pairs do side by side.
inline Index most_survivors(const Plan& plan, Index rows) {
  return 2 * plan.top + std::max<Index>(96, rows * (plan.dims + 2) / (3 * (plan.dims + 100)));
}

/// The float32 bounds are proved up to here.
inline constexpr Index most_narrow_dims = 4096;

// leaders.cpp

/// The prefilter that assigns probes to the best of a few short rows, in float32 or as integers.
class FewRows {
 public:
  FewRows(Measure measure, Index dims, const Vectors& probes, const Vectors& gallery);

  /// Lists each probe with the row that is surely its best, or with the few that have it, or else as doubtful. So is
  /// any that is not finite.
  void assign(const Vectors& probes, Range some, std::vector<ScatteredPair>& sure, std::vector<Index>& doubtful) const;

 private:
  double error_share() const { return static_cast<double>(dims_ + 8) * 0x1p-23; }
  template <Isa isa>
  void assign_some(const Vectors& probes, Range some, std::vector<ScatteredPair>& sure,
                   std::vector<Index>& doubtful) const;
  void pair_up(const Vectors& gallery);
  template <Isa isa>
  void assign_bytes(const Vectors& probes, Range some, std::vector<ScatteredPair>& sure) const;

  Measure measure_;
  Index dims_;
  std::vector<double> centre_;
  /// Each is its own term of the score, its values about the centre, and its error for each unit of a probe's length,
  /// which a distance does not need.
  std::vector<float> rows_;
  /// In their place if both sides are bytes, but for a cosine: each is its own term, and its values two by two.
  std::vector<int> paired_rows_;
  /// Copies of an earlier row are left out, since they cannot win and would leave its lead in doubt.
  std::vector<int> numbers_;
  std::vector<double> lengths_;
  double centre_length_ = 0;
  bool is_tame_ = true;
};

// narrow.cpp

/// A turn of the float32 prefilter, which makes no codes.
struct NarrowTurn {
  const Plan& plan;
  const Frame& frame;
  const Vectors &probes, &gallery;
  Range some_probes, some_rows;
  /// The key that each probe's matches must reach.
  std::span<const double> least_keys;
};

/// The most probes that a turn should have.
Index most_narrow_probes(const Plan& plan);
/// Whether the prefilter can allow for the pairs that the selection passes over.
bool can_narrow(const Plan& plan, const topk::Selection& selection);

/// Lists the survivors probe by probe, and as `crowded` the probes that have too many. Some may be pairs to pass over.
/// It checks that the probes and rows are finite.
void prefilter_narrow(const NarrowTurn& turn, std::vector<ScatteredPair>& survivors, std::vector<Index>& crowded);

// estimates.cpp

/// The prefilter for so few probes that codes would not repay their making. Its bounds are keys, and it drops those
/// below `least_keys` too. It checks that the rows are finite, and counts survivors from the first.
void prefilter_stored(Measure measure, Index dims, std::span<const WideRow> probes, DType probe_type,
                      const Vectors& gallery, Range rows, std::span<const double> least_keys,
                      const topk::Prefiltering& into);

}  // namespace rankfold::search
