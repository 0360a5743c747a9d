#pragma once

// Each job's options and result. They are named as the command's options and JSON keys are, and `out` is its -o.
// Later releases add members, so name those that you set.

#include <array>
#include <limits>

#include "rankfold/arrays.hpp"
#include "rankfold/denoise.hpp"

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

struct HistogramOptions {
  Output out;    ///< (bins): int64, or float64 with `weights`
  Output edges;  ///< float64 (bins + 1)
  std::optional<Index> bins;
  std::optional<std::pair<double, double>> range;
  Input weights;  ///< they broadcast to the data's shape
  bool log = false;
  Input bin_edges;  ///< the same on every rank

  /// For the second array of a joint histogram. `out` is then (bins, y_bins).
  Output y_edges;
  std::optional<Index> y_bins;
  std::optional<std::pair<double, double>> y_range;
  Input y_bin_edges;
};

struct HistogramResult {
  Index count = 0;
  Index below = 0;
  Index above = 0;
  Index nan = 0;
  Index bins = 0;
  std::pair<double, double> range;
  /// Of a joint histogram.
  std::optional<Index> y_bins;
  std::optional<std::pair<double, double>> y_range;
};

struct StatsOptions {
  /// With `weights` there are none, and these must be left as they are or cleared.
  std::vector<double> quantiles{0.25, 0.5, 0.75};
  /// float64 (labels if `by`, the other axes..., 9 + quantiles): StatsResult's figures from `count` on, for each cell.
  /// NetCDF and HDF5 files have a variable for each instead.
  Output out;
  /// Those that are reduced; by default, all.
  std::vector<AxisKey> axis;
  Input weights;
  /// An integer for each place on the one reduced axis.
  Input by;
  std::string scratch;
};

/// From `min` on, over the finite values. With none, the sum is 0 and the rest are NaN.
/// If there are cells, only `out` has their figures.
struct StatsResult {
  Index count = 0;
  Index nan = 0;
  Index infinite = 0;
  double min = 0;
  double max = 0;
  double sum = 0;
  /// The true sum in decimal, if the array holds integers.
  std::optional<std::string> integer_sum;
  double mean = 0;
  double variance = 0;
  double std = 0;
  std::vector<double> quantiles;
  /// The reduced axes, and the cells' shape, which is empty if there is just the one result.
  std::vector<Index> axes;
  Shape shape;
  /// Those of `by`, ascending.
  std::vector<Index> labels;
};

struct DotResult {
  Index count = 0;
  /// The true sum, rounded once.
  double value = 0;
  /// The true sum in decimal, if both arrays hold integers.
  std::optional<std::string> integer;
};

struct AddOptions {
  Output out;  ///< the inputs' shape, and the type of NumPy's sum
};

struct AddResult {
  Index count = 0;
  DType dtype = DType::float64;
};

struct RecurOptions {
  enum class Permutation { shuffle, identity };

  Output out;      ///< int64 (chains, lanes)
  Output history;  ///< int64 (chains, steps / every, lanes)
  std::optional<Index> lanes;
  std::optional<Index> steps;
  std::optional<Index> chains;
  std::optional<std::uint64_t> seed;
  std::variant<Permutation, Input> permutation = Permutation::shuffle;
  Input initial;
  Input increments;
  std::optional<Index> every;
};

struct RecurResult {
  Index chains = 0;
  Index steps = 0;
  Index lanes = 0;
  /// The final state of chain 0.
  std::vector<std::int64_t> state;
  /// The sum of all final states, in decimal.
  std::string sum;
};

enum class Pattern { uniform, normal, ramp, clusters, signals, sphere, sheet };

struct GenerateOptions {
  Output out;
  Shape shape;
  DType dtype = DType::float32;
  std::uint64_t seed = 0;
  std::optional<double> noise;
};

struct GenerateResult {
  Index count = 0;
};

}  // namespace rankfold
