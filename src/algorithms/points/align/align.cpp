#include "algorithms/points/align/align.hpp"

#include <algorithm>

#include "algorithms/axes.hpp"
#include "algorithms/points/align/fitter.hpp"
#include "algorithms/points/nearest/sides.hpp"
#include "core/checks.hpp"

namespace rankfold::algorithms {
namespace {

using icp::Pose, icp::Vector;

/// Tukey's cutoff keeps 95% of least squares' efficiency at 4.685 deviations, and a median size is 0.6745 of one.
constexpr double deviations_per_median = 1 / 0.6745, cutoff_in_deviations = 4.685;
/// The cutoff starts beyond every match, and closes in by at most this factor. It stays as many times wider than a
/// step, or it would drop the few faces that have yet to fit.
constexpr double closing_factor = 4;
/// Normals are fitted again once the points have moved by this share of their radius.
constexpr double stale_share = 0.125;
/// A matrix of float32, or one printed with six digits, is still rigid.
constexpr double rigid_tolerance = 1e-4;

Pose initial_pose(Job& job, const io::Source* init) {
  if (!init) return {};
  if (init->shape() != Shape{4, 4})
    throw InputError("{}: {} has shape {}, but must be a matrix of 4 x 4", mention("init"), init->name(),
                     to_string(init->shape()));
  const std::vector<double> m = gather_as_float64(job, *init);
  const Pose pose{{{m[0], m[1], m[2]}, {m[4], m[5], m[6]}, {m[8], m[9], m[10]}}, {m[3], m[7], m[11]}};
  bool is_rigid = pose.shift.finite() && m[12] == 0 && m[13] == 0 && m[14] == 0 && m[15] == 1 &&
                  dot(pose.rows[0], cross(pose.rows[1], pose.rows[2])) > 0;
  for (int i = 0; i < 9; ++i)
    is_rigid &= std::abs(dot(pose.rows[i / 3], pose.rows[i % 3]) - (i / 3 == i % 3)) < rigid_tolerance;
  if (is_rigid) return pose;
  throw InputError("{}: {} is no rigid motion: a rotation, with the shift in the last column, over the row 0 0 0 1",
                   mention("init"), init->name());
}

io::Motion matrix_of(const Pose& pose) {
  io::Motion matrix{};
  for (int row = 0; row < 3; ++row)
    matrix[row] = {pose.rows[row].x + 0.0, pose.rows[row].y + 0.0, pose.rows[row].z + 0.0, pose.shift.along(row) + 0.0};
  return matrix;
}

/// Sets all of the result but its matrix, and returns the last step's free directions.
int iterate(Fitter& fitter, const AlignOptions& options, Pose& pose, AlignResult& result) {
  const double longest = *options.max_distance;
  double cutoff = 2 * longest, since_normals = tree::infinity<double>;
  for (;; ++result.iterations) {
    fitter.match(pose);
    if (result.normal_radius && since_normals > stale_share * *result.normal_radius) {
      fitter.fit_normals(*result.normal_radius);
      since_normals = 0;
    }
    const auto [median, box] = fitter.measure_residuals();
    if (std::isnan(median)) {
      throw InputError(
          "no point is within {} of a surface of the reference; if the two overlap, raise that{} or give {}",
          mention("max-distance", longest), result.normal_radius ? " or " + mention("normal-radius") + "," : "",
          mention("init"));
    }
    const double rounding =
        0x1p-46 * std::max({magnitudes(box.low).largest(), magnitudes(box.high).largest(), longest});
    const double deviation = std::max(deviations_per_median * median, rounding),
                 narrowest = cutoff_in_deviations * deviation;
    cutoff = std::max(cutoff, narrowest);
    const auto [count, rms, update] = fitter.solve(box, cutoff);
    result.matched = count;
    result.rms = rms;
    if (result.iterations == 0) result.rms_before = rms;
    // A step that is less than the fit's own standard error means nothing.
    const bool is_still =
        update.along_normals <= std::max(deviation / 2 / std::sqrt(static_cast<double>(count)), rounding);
    result.converged = is_still && (cutoff <= 1.25 * narrowest || rms <= rounding);
    if (result.converged || result.iterations == options.iterations) return update.free_directions;
    pose = update.after(pose);
    since_normals += update.farthest;
    cutoff = std::min(cutoff, std::max(cutoff / closing_factor, closing_factor * update.farthest));
  }
}

}  // namespace

void check(const AlignOptions& options) {
  check_length("max-distance", options.max_distance);
  if (options.normal_radius) check_length("normal-radius", options.normal_radius);
  require_within("iterations", options.iterations, 0);
  check_shaping({options.z_scale, options.classes});
  if (options.z_scale == 0)
    throw InputError("{} would flatten the points, which could then not be moved", mention("z-scale", 0));
  forbid_together({"vertices", options.vertices}, {"faces", options.faces});
}

AlignResult align(Job& job, const Input& moving, const Input& reference, const AlignOptions& options) {
  check(options);
  check_tree(moving, "moving", options.z_scale);
  check_tree(reference, "reference", options.z_scale);
  PointInputs clouds(job, {options.z_scale, options.classes});
  const SourcePointer points = clouds.open(moving, "moving");
  Side target = Side::open(job, clouds, reference, "reference", options.faces, "faces");
  for (const io::Source* cloud : {points.get(), &target.points()}) {
    if (coordinates_of(*cloud) < 3)
      throw InputError("{} has only two coordinates, and a surface needs z", cloud->name());
  }
  // A LAS output moves the records themselves.
  const auto* name = std::get_if<std::string>(&options.out.destination);
  const bool moves_records = name && io::holds_las(*name);
  const SourcePointer all_points = options.out && !moves_records && points->files() && points->meaning().has_classes
                                       ? clouds.open_places(moving, "moving")
                                       : points;
  clouds.require_one_space();
  const SourcePointer init = job.input(whole(options.init), "init");
  const auto motion = std::make_shared<io::Motion>();
  io::Sink* moved = job.output(options.out, {.role = "out",
                                             .shape = {points->row_count(), 3},
                                             .rows_of = all_points.get(),
                                             .column_names = {"x", "y", "z"},
                                             .motion = motion});
  io::Sink* matrix = job.output(options.matrix, {"matrix", DType::float64, {4, 4}});

  Pose pose = initial_pose(job, init.get());
  const double z_scale = options.z_scale.value_or(1);
  target.is_surface = !options.vertices && target.has_faces(job);
  if (target.is_surface && options.normal_radius)
    throw InputError("{}: has faces, and so its own normals; leave {} out, or give {}", target.points().name(),
                     mention("normal-radius"), mention_flag("vertices"));
  target.load(job, {}, DType::float64, z_scale, false);
  AlignResult result;
  int free_directions = 0;
  {
    Fitter fitter(job, *points, *target.to, target.surface(), options);
    if (!target.is_surface)
      result.normal_radius = options.normal_radius ? *options.normal_radius : fitter.usual_normal_radius();
    free_directions = iterate(fitter, options, pose, result);
  }
  clouds.note_noise();
  if (free_directions > 0) {
    job.notice(
        fmt::format("the surface fixes only {} of the 6 directions of motion, as a plane fixes 3, so nothing has moved "
                    "along the others{}",
                    icp::Terms::unknowns - free_directions,
                    target.is_surface ? "" : "; if it is rough, raise " + mention("normal-radius")));
  }
  if (!result.converged && options.iterations > 0)
    job.notice(fmt::format("the fit was still moving after {}; raise that, or start nearer with {}",
                           mention("iterations", options.iterations), mention("init")));

  std::ranges::copy(matrix_of(pose), result.matrix.begin());
  result.matrix.back().back() = 1;
  *motion = matrix_of(pose.for_heights_in(z_scale));
  job.write_merged(
      matrix, {0, 16},
      Buffer<std::array<double, 4>>(job.device(), std::vector(result.matrix.begin(), result.matrix.end())).data());
  if (moved && !moves_records) move_points(job, *all_points, pose.for_heights_in(z_scale), *moved);
  return result;
}

}  // namespace rankfold::algorithms
