#pragma once

#include "kernels/search/centroids.hpp"
#include "kernels/search/search.hpp"
#include "pipeline/job.hpp"

namespace rankfold::algorithms {

/// Finds the nearest of some centroids, which are on the device, for tiles of rows.
class Assigner {
 public:
  Assigner(const Job& job, bool is_cosine, Index dims, const search::Vectors& centroids, Index top = 1);

  /// What a tile takes, with so many bytes more for each row.
  Index bytes(Index rows, Index row_bytes) const;
  /// As many as are worth it and fit in half of the free memory, up to `most`.
  Index tile_rows(Index most, Index row_bytes) const;

  /// Each row's nearest centroids, and its distances to them: Euclidean, or 1 less the cosine.
  struct Result {
    Buffer<std::byte> memory;
    topk::Lists lists;
  };
  /// Rows that `kinds` calls null get -1 and NaN. Their values must be finite all the same.
  Result operator()(const search::Vectors& rows, const search::RowKind* kinds = nullptr,
                    bool wants_distances = true) const;

 private:
  topk::Footprint footprint(Index rows) const;

  const Job& job_;
  search::Vectors centroids_;
  search::Plan plan_;
};

}  // namespace rankfold::algorithms
