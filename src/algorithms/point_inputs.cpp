#include "algorithms/point_inputs.hpp"

#include <algorithm>
#include <cmath>

#include "algorithms/kept.hpp"
#include "core/checks.hpp"
#include "io/listing.hpp"

namespace rankfold::algorithms {
namespace {

constexpr Index last_las_class = 255;
/// Room for colours, normals and the like. A wider row is more likely a vector than a point.
constexpr Index widest_usual_point = 16;

bool has_extension(const std::string* path, std::initializer_list<std::string_view> extensions) {
  return path && std::ranges::count(extensions, io::extension_of(*path)) > 0;
}

void note_unlikely_shape(Job& job, const io::Source& points) {
  const Index rows = points.row_count(), width = points.shape()[1];
  if (width > 3 && (rows == 2 || rows == 3)) {
    job.notice(fmt::format("{}: shape {} is read as {} points; if it holds {} points, one a column, give its transpose",
                           points.name(), to_string(points.shape()), rows, width));
  } else if (width > widest_usual_point) {
    job.notice(fmt::format("{}: only the first 3 of its {} columns are measured, as x, y and z", points.name(), width));
  }
}

}  // namespace

const KeptCloud* kept_cloud(const Input& input) {
  const auto* tree = std::get_if<Tree>(&input.origin);
  return tree ? tree->cloud.get() : nullptr;
}

bool has_classes(const Input& input) {
  const auto* raw = std::get_if<RawFile>(&input.origin);
  if (const KeptCloud* kept = kept_cloud(input)) return kept->had_classes();
  const std::string* name = raw ? &raw->path : std::get_if<std::string>(&input.origin);
  if (!name) return false;
  const std::string file = io::file_of(*name);
  // What a folder or a list holds is not known until it is opened.
  return has_extension(&file, {".las", ".laz"}) || io::names_many_files(*name);
}

void check_shaping(const TreeOptions& options, bool any_has_classes) {
  if (options.z_scale && !std::isfinite(*options.z_scale)) {
    throw InputError("{} must be finite, not {}", mention("z-scale"), *options.z_scale);
  }
  for (const Index point_class : options.classes) require_within("classes", point_class, 0, last_las_class);
  if (options.classes.empty() || any_has_classes) return;
  throw InputError("{} selects points of LAS and LAZ files, and neither input is one; leave it out",
                   mention("classes"));
}

void note_different_systems(Job& job, const io::Source& from, const io::Source& to) {
  if (!io::systems_differ(from.coordinate_system(), to.coordinate_system())) return;
  job.notice(fmt::format("{} is in {} and {} in {}; nothing is converted, so reproject one if the systems differ",
                         from.name(), from.coordinate_system(), to.name(), to.coordinate_system()));
}

std::shared_ptr<const io::Source> open_points(Job& job, const Input& input, const char* role,
                                              const TreeOptions& shaping) {
  auto points = job.operand(input, role, {.points = true, .classes = {shaping.classes.begin(), shaping.classes.end()}});
  const Shape& shape = points->shape();
  if (shape.size() != 2 || shape[1] < 2) {
    throw InputError("{} has shape {}, but points are (n, 2), (n, 3) or wider: one row for each, starting x, y, z",
                     points->name(), to_string(shape));
  }
  if (const KeptCloud* kept = kept_cloud(input)) require_same_gpu("tree", kept->gpu(), *points);
  note_unlikely_shape(job, *points);
  return points;
}

}  // namespace rankfold::algorithms
