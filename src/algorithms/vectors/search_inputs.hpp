#pragma once

// The two sides of a search, with what says which of their pairs count.

#include "algorithms/vectors/galleries.hpp"
#include "algorithms/vectors/ids.hpp"
#include "algorithms/vectors/row_set.hpp"

namespace rankfold::algorithms {

struct SearchSide {
  std::shared_ptr<const io::Source> vectors;
  Index rows = 0;
  /// As integers, for the kernels.
  std::shared_ptr<const io::Source> labels;
  /// The same on the host, if they were text or floats, or would be read again and again.
  std::shared_ptr<std::vector<Index>> held_labels;
  /// Unless all are.
  std::optional<RowSet> included;
  std::shared_ptr<Ids> ids;

  std::vector<PassInput> inputs(Index dims) const;
  /// For a tile whose row 0 is `first_row`, of a pass with those inputs.
  search::Vectors vectors_in(const Tile& tile, Index first_row) const;
};

class SearchInputs {
 public:
  /// Collective. With no probes, the gallery meets itself.
  SearchInputs(Job& job, const Input& gallery_input, const Input& probes_input, const SearchOptions& options);

  /// Collective, and only once the outputs that do not depend on a pass are declared.
  void leave_out_nulls(Job& job, bool skips_nan);

  SearchSide gallery, probes;
  Index dims = 0;
  bool meets_itself;
};

}  // namespace rankfold::algorithms
