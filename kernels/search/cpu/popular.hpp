#pragma once

// Computes the listed pairs of rows that many of the listed probes want: hubs, or all rows of a small gallery with long
// lists. Such a row is turned into a vector lane once, and meets every probe, for a fifth of a scattered pair's cost.

#include "kernels/search/cpu/panel.hpp"

namespace rankfold::search {

/// One thread's, with the room that it reuses.
class PopularRows : NonCopyable {
 public:
  PopularRows(const Plan& plan, const Vectors& probes, const Vectors& gallery)
      : plan_(plan), probes_(probes), gallery_(gallery) {}

  /// The pairs come probe by probe, and their values are finite. Lists as `others` those whose keys it leaves.
  void compute(std::span<ScatteredPair> pairs, std::vector<ScatteredPair*>& others);

 private:
  bool choose(std::span<const ScatteredPair> pairs);
  void add_up();
  template <Isa isa, bool l2>
  void meet_panel(Lanes* sums) const;

  const Plan& plan_;
  const Vectors &probes_, &gallery_;
  std::vector<int> listed_probes_, chosen_rows_;
  /// For each row from `first_row_` on, its place among the chosen, or -1.
  std::vector<int> places_;
  int first_row_ = 0;
  std::vector<WideRow> wide_probes_;
  std::vector<double> packed_values_;
  Vectors packed_;
  std::optional<Panel> panel_;
  /// Panel by panel: the sums with each probe, and the rows' own.
  std::vector<Lanes> sums_, squares_;
};

}  // namespace rankfold::search
