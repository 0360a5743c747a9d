#pragma once

// Tables of vectors: what is asked of them, and those that are kept with their codes.

#include "algorithms/names.hpp"
#include "kernels/search/search.hpp"
#include "pipeline/job.hpp"
#include "rankfold/jobs.hpp"

namespace rankfold::algorithms {

/// As the option spells it.

/// Collective. A gallery, which is (items, dims) and not empty.
std::shared_ptr<const io::Source> open_gallery(Job& job, const Input& input);

/// The metric that was asked for, or else the one that the gallery's file names, or else the cosine.
Metric metric_for(std::optional<Metric> asked, const io::Source& gallery);

search::Measure measure_of(Metric metric, bool as_distance);

/// A copy of this rank's rows of a gallery, and their codes.
class KeptGallery {
 public:
  /// Collective.
  KeptGallery(Job& job, const io::Source& source, Metric metric);

  const ConstView& rows() const { return rows_; }
  Metric metric() const { return metric_; }
  /// The ordinal of the GPU that holds the copy, if one does.
  std::optional<int> gpu() const { return gpu_; }

  /// Throws unless this job, which opened the rows as this source, can search them with the metric that it asks for.
  void require_usable(const Job& job, const io::Source& opened, std::optional<Metric> asked) const;
  /// Null unless the tile is all of the rows, where they lie.
  const search::KeptCodes* codes_of(const search::Vectors& tile) const;

 private:
  Metric metric_;
  int ranks_;
  std::optional<int> gpu_;
  std::shared_ptr<std::byte> values_;
  ConstView rows_;
  search::KeptCodes codes_;
};

Gallery gallery(Job& job, const Input& rows, const GalleryOptions& options);

}  // namespace rankfold::algorithms
