#include "algorithms/points/inputs.hpp"

#include <algorithm>
#include <cmath>

#include "algorithms/points/kept.hpp"
#include "core/checks.hpp"
#include "io/sets/file_set.hpp"

namespace rankfold::algorithms {
namespace {

constexpr Index last_las_class = 255;
// Between these, no square of a length overflows or underflows.
constexpr double least_length = 1e-100, greatest_length = 1e100;
/// Room for an intensity.
constexpr Index widest_plain_point = 4;

void check_shape(Job& job, const io::Source& points) {
  const Shape& shape = points.shape();
  if (shape.size() != 2 || shape[1] < 2) {
    throw InputError("{} has shape {}, but points are (n, 2), (n, 3) or wider: one row for each, starting x, y, z",
                     points.name(), to_string(shape));
  }
  const Index rows = shape[0], width = shape[1];
  const bool may_be_transposed = width > 3 && (rows == 2 || rows == 3);
  if (!may_be_transposed && (width <= widest_plain_point || !points.meaning().columns.empty())) return;
  const std::string choice = points.files() ? "FILE:0-2" : "points[:, :3]";
  const std::string turn =
      may_be_transposed ? fmt::format("; if it holds {} points, one a column, give its transpose", width) : "";
  if (width > io::widest_unnamed_point && points.meaning().columns.empty()) {
    throw InputError(
        "{}: has {} columns, and only 3 can be measured, as x, y and z; choose them, as in {}, or for vectors use "
        "search{}",
        points.name(), width, choice, turn);
  }
  job.notice(
      fmt::format("{}: only the first 3 of its {} columns are measured, as x, y and z{}", points.name(), width, turn));
}

}  // namespace

const KeptCloud* kept_cloud(const Input& input) {
  const auto* tree = std::get_if<Tree>(&input.origin);
  return tree ? tree->cloud.get() : nullptr;
}

void check_length(const char* option, const std::optional<double>& length) {
  require({option, length});
  if (*length >= least_length && *length <= greatest_length) return;
  throw InputError("{} is a length, so it must be from {} to {}, not {}", mention(option), least_length,
                   greatest_length, *length);
}

void check_tree(const Input& input, const char* role, const std::optional<double>& z_scale) {
  const KeptCloud* kept = kept_cloud(input);
  if (!kept || kept->options().z_scale.value_or(1) == z_scale.value_or(1)) return;
  throw InputError("{} is a tree that was built with another {}; give the same", role, mention("z-scale"));
}

void check_shaping(const TreeOptions& options) {
  if (options.z_scale && !std::isfinite(*options.z_scale)) {
    throw InputError("{} must be finite, not {}", mention("z-scale"), *options.z_scale);
  }
  for (const Index point_class : options.classes) require_within("classes", point_class, 0, last_las_class);
}

std::shared_ptr<const io::Source> PointInputs::open(const Input& input, const char* role, bool selects_classes) {
  const auto met_noise = std::make_shared<std::atomic<bool>>();
  io::ReadOptions options{.points = true, .scales_heights = !shaping_.z_scale};
  if (selects_classes) {
    options.classes = {shaping_.classes.begin(), shaping_.classes.end()};
    options.met_noise = met_noise;
  }
  const KeptCloud* kept = kept_cloud(input);
  if (kept) kept->require_same_ranks(job_);
  auto points = job_.operand(input, role, options);
  check_shape(job_, *points);
  io::Meaning meaning = kept ? kept->meaning() : points->meaning();
  meaning.is_ignored = input.ignore_metadata;
  if (kept) require_same_gpu("tree", kept->gpu(), *points);
  if (meaning.has_scaled_heights && shaping_.z_scale) {
    throw InputError("{} is a tree whose heights were scaled as its files declare; build it with {} too", role,
                     mention("z-scale"));
  }
  if (meaning.system.in_degrees && !meaning.is_ignored && !kept && points->row_count() > 0) {
    throw InputError(
        "{}: x and y are degrees of longitude and latitude, which are not lengths; project the points first, or give "
        "{}",
        points->name(), mention_flag("ignore-metadata"));
  }
  if (meaning.has_scaled_heights && !kept) {
    job_.notice(fmt::format(
        "{}: its heights are declared in another unit than x and y, and are brought to theirs; {} leaves them",
        points->name(), mention("z-scale", 1)));
  }
  opened_.push_back({points, std::move(meaning), selects_classes, met_noise});
  return points;
}

void PointInputs::require_one_space(const char* position) const {
  const auto has_classes = [](const Opened& one) { return one.selects_classes && one.meaning.has_classes; };
  if (!shaping_.classes.empty() && std::ranges::none_of(opened_, has_classes)) {
    throw InputError("{} selects points of LAS and LAZ files, and neither input is one; leave it out",
                     mention("classes"));
  }
  for (auto first = opened_.begin(); first != opened_.end(); ++first) {
    for (auto second = first + 1; second != opened_.end(); ++second) {
      const std::string &one = first->points->name(), &other = second->points->name();
      if (const auto difference = io::compare_systems(first->meaning, second->meaning)) difference->reject(one, other);
      if (!first->meaning.system.is_named_otherwise(second->meaning.system)) continue;
      job_.notice(fmt::format("{} is in {} and {} in {}; nothing is converted, so reproject one if the systems differ",
                              one, first->meaning.system.name(), other, second->meaning.system.name()));
    }
  }
  const auto scaled = std::ranges::find_if(opened_, [](const Opened& one) { return one.meaning.has_scaled_heights; });
  if (scaled != opened_.end()) require_declared_heights(*scaled, position);
}

void PointInputs::require_declared_heights(const Opened& scaled, const char* position) const {
  const auto refuse = [&](const std::string& silent) {
    throw InputError(
        "{} declares heights in another unit than x and y, and {} declares no unit; if its heights are in that unit "
        "too, give {}",
        scaled.points->name(), silent, mention("z-scale", scaled.meaning.system.height_scale()));
  };
  for (const Opened& one : opened_) {
    if (!one.points->files()) {
      if (!one.meaning.system.declares_units()) refuse(one.points->name());
      continue;
    }
    for (const io::Member& member : one.points->files()->members) {
      if (member.row_count() > 0 && !member.meaning->system.declares_units()) refuse(member.path);
    }
  }
  if (position) refuse(mention(position));
}

void PointInputs::refuse_two_grids() const {
  if (!std::ranges::all_of(opened_, [](const Opened& one) { return one.meaning.is_grid; })) return;
  throw InputError("{} and {} have three axes, so each could be one grid of points or a batch of clouds; give {} or {}",
                   opened_.front().points->name(), opened_.back().points->name(), mention_flag("grid"),
                   mention_flag("batch"));
}

void PointInputs::note_noise() const {
  for (const Opened& one : opened_) {
    if (!one.points->meaning().has_classes || !job_.anywhere(*one.met_noise)) continue;
    job_.notice(
        fmt::format("{}: its noise, of classes 7 and 18, is left out; {} chooses the classes, such as 0-255 for all",
                    one.points->name(), mention("classes")));
  }
}

}  // namespace rankfold::algorithms
