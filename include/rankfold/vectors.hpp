#pragma once

// The options and the results of `search`, `kmeans` and `score`, named as those of jobs.hpp are.

#include <limits>

#include "rankfold/arrays.hpp"

namespace rankfold {

enum class Metric { cosine, ip, l2, l2sq };

struct GalleryOptions {
  /// By default what the file's attribute `distance` says, or else the cosine.
  std::optional<Metric> metric;
};

struct SearchOptions {
  Output out;      ///< float64 (probes, top), or (pairs)
  Output indices;  ///< int64 (probes, top)
  Output pairs;    ///< int64 (pairs, 2)
  Output groups;   ///< int64 (gallery)
  /// By default as for a Gallery, or the Gallery's own.
  std::optional<Metric> metric;
  std::optional<Index> top;
  std::optional<double> threshold;
  bool as_distance = false;
  Input labels;
  Input probe_labels;
  /// int64 (gallery): the first kept row that matches each, or itself if it is kept.
  Output duplicates;
  bool same_label = false;
  Input mask;
  /// A file with its column, or just a column of the operand's own files.
  Input ids;
  Input probe_ids;
  bool skip_nan = false;
};

struct SearchResult {
  Index probes = 0;
  Index gallery = 0;
  Metric metric = Metric::cosine;
  /// The places in a list, and the probes that filled them all.
  Index top = 0;
  Index full = 0;
  /// Without `top`.
  std::optional<Index> pairs;
  std::optional<Index> groups;
  std::optional<Index> largest_group;
  std::optional<Index> kept;
};

struct KmeansOptions {
  Output out;          ///< (clusters, dims): float64 for float64 data, and otherwise float32
  Output assignments;  ///< int64 (rows)
  Output distances;    ///< float64 (rows)
  /// By default, the rows of `init`.
  std::optional<Index> clusters;
  /// Or the cosine.
  Metric metric = Metric::l2;
  Index iterations = 25;
  Input init;
  std::optional<std::uint64_t> seed;
  /// These are as in SearchOptions.
  Input ids;
  bool skip_nan = false;
};

struct KmeansResult {
  Index rows = 0;
  Index clusters = 0;
  Index iterations = 0;
  bool converged = false;
  double inertia = 0;
  /// The rows in a cluster.
  Index smallest = 0;
  Index largest = 0;
};

struct ScoreOptions {
  enum class Bound { automatic, on, off };
  /// A `step` that gives the plain cosine.
  static constexpr Index all = std::numeric_limits<Index>::max();
  static constexpr Index usual_step = 16;

  Output out;      ///< float64 (probes, gallery), or (probes, top)
  Output indices;  ///< int64 (probes, top)
  std::optional<Index> top;
  bool exclude_self = false;
  std::optional<double> min_score;
  /// By default `usual_step`.
  std::optional<Index> step;
  std::optional<Index> prefix;
  Input gallery_weights;
  Input probe_weights;
  std::optional<Bound> bound;
};

struct ScoreResult {
  Index probes = 0;
  Index gallery = 0;
  /// The places in a list, and the probes that filled them all.
  Index top = 0;
  Index full = 0;
  /// With the default weights.
  std::optional<Index> greatest_score;
};

}  // namespace rankfold
