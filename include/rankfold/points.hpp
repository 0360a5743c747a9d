#pragma once

// The options and the results of `nearest`, `change` and `align`, named as those of jobs.hpp are.

#include <array>

#include "rankfold/arrays.hpp"

namespace rankfold {

/// What the ranks of `nearest` share out.
enum class Split { reference, queries, automatic, space };

/// What a negative distance to a mesh means: inside a solid, or behind the nearest face. Only a result can be `mixed`.
enum class Sign { inside, side, mixed };

/// How the rows of arrays that are distributed over the ranks are counted: within each rank's own, or over all of them.
enum class RowNumbers { local, global };

struct TreeOptions {
  std::optional<double> z_scale;
  std::vector<Index> classes;
  /// These three are as in NearestOptions.
  bool surface = false;
  Input faces;
  bool vertices = false;
};

struct NearestOptions {
  Output out;      ///< (queries): float32 if both inputs are float32 or float16, and otherwise float64
  Output indices;  ///< int64 (queries)
  Output offsets;  ///< (queries, 2 or 3), of the distances' type
  std::optional<double> max_distance;
  bool symmetric = false;
  std::vector<double> within;
  /// By default what a LAS file declares, or the tree's, or 1.
  std::optional<double> z_scale;
  std::vector<Index> classes;
  Split split = Split::automatic;
  /// The K nearest: each output gets a second axis of K.
  std::optional<Index> top;
  bool exclude_self = false;
  /// int64 (n, 2): every query and reference row within `max_distance`. `out` and `offsets` then have their n rows.
  /// In memory, a rank gets the pairs of its own queries.
  Output pairs;
  /// Whatever has faces is measured to as a surface, unless `vertices` is set. With `indices`, one of them must be.
  bool surface = false;
  /// The command's --signed.
  bool signed_distances = false;
  /// Integers, (n, 3) or wider, that make a mesh of the reference's points, or of the queries. Mesh files need none.
  Input faces;
  Input query_faces;
  std::optional<Index> samples;
  std::optional<std::uint64_t> seed;
  std::vector<double> quantiles;
  std::string scratch;
  /// Two files of three axes are each one grid of points.
  bool grid = false;
  bool vertices = false;
  /// By default, solids are signed by `inside` and sheets by `side`.
  std::optional<Sign> sign;
  /// For `exclude_self`. It is required if the inputs are distributed over the ranks in different lengths.
  std::optional<RowNumbers> self_rows;

  /// These three need `max_distance`.
  Output counts;       ///< int64 (queries): each one's matches
  Output groups;       ///< int64 (queries), if they meet themselves
  Output pair_counts;  ///< int64 (bins)
  std::optional<Index> bins;
  Input bin_edges;

  /// The inputs are (clouds, points, 3), and each output gets a first axis of clouds.
  bool batch = false;
  Output each;  ///< float64 (clouds, 6), or with `symmetric` (clouds, 12)
  /// With `batch` and `symmetric`, the distances and the indices of the way back.
  Output reverse;
  Output reverse_indices;

  /// The sides of a periodic box, or one for all. An axis whose side is 0 is open.
  std::vector<double> box;
};

/// The distances from one cloud to another. A figure that is taken over no points is NaN.
struct Distances {
  Index count = 0;
  Index unmatched = 0;
  Index invalid = 0;
  double mean = 0;
  double rms = 0;
  double max = 0;
  double mean_dz = 0;
  std::vector<double> quantiles;
};

struct NearestResult : Distances {
  struct Symmetric {
    Distances reverse;
    double hausdorff = 0;
    double chamfer_mean = 0;
    double chamfer_mean_squares = 0;
    double chamfer_sum_squares = 0;
  };

  struct Within {
    double distance = 0;
    double precision = 0;
    /// With `symmetric`.
    std::optional<double> recall, f_score;
  };

  Split split = Split::queries;
  std::optional<Symmetric> symmetric;
  /// With `within`, and the last two with `symmetric` as well.
  std::optional<double> precision, recall, f_score;
  /// The same for each of `within`.
  std::vector<Within> within;
  std::optional<Index> pairs;
  /// With `signed_distances`.
  std::optional<Sign> sign;
  std::optional<Index> groups;
  std::optional<Index> largest_group;
};

struct ChangeOptions {
  /// float64 (cores, 10): the distance, lod, significant, the counts and spreads before and after, and the normal
  Output out;
  /// The first three are required.
  std::vector<double> normal_radius;
  std::optional<double> radius;
  std::optional<double> depth;
  Input cores;
  double registration_error = 0;
  std::optional<std::array<double, 3>> towards;
  std::optional<double> z_scale;
  std::vector<Index> classes;
  std::string scratch;
  /// The command's --towards up: normals are turned up even on a cliff, which is otherwise refused without `towards`.
  bool towards_up = false;
  /// The cores are then the occupied cells of a grid in plan. The first three get defaults, and `out` may be a GeoTIFF.
  std::optional<double> spacing;
};

struct ChangeResult {
  Index cores = 0;
  Index measured = 0;
  Index significant = 0;
  /// Of the measured distances; NaN if there is none.
  double mean = 0;
  double median = 0;

  /// The first three are of the significant cells, and the others of all that were measured.
  struct Volume {
    double gain = 0, loss = 0, net = 0, net_all = 0, area = 0;
  };
  /// With `spacing`.
  std::optional<Volume> volume;
};

struct AlignOptions {
  Output out;     ///< float64 (points, 3): all of the moving cloud, moved
  Output matrix;  ///< float64 (4, 4)
  /// It is required.
  std::optional<double> max_distance;
  /// By default, from the spacing of the reference's points.
  std::optional<double> normal_radius;
  Input init;  ///< (4, 4), the same on every rank
  Index iterations = 50;
  /// These are as in NearestOptions.
  std::optional<double> z_scale;
  std::vector<Index> classes;
  bool vertices = false;
  Input faces;
  std::string scratch;
};

struct AlignResult {
  /// By rows, from the moving cloud to the reference.
  std::array<std::array<double, 4>, 4> matrix{};
  Index iterations = 0;
  bool converged = false;
  Index matched = 0;
  /// Of the matches' distances along the normals.
  double rms_before = 0;
  double rms = 0;
  /// None for a mesh.
  std::optional<double> normal_radius;
};

}  // namespace rankfold
