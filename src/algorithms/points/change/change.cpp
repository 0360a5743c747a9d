#include "algorithms/points/change/change.hpp"

#include <cmath>

#include "algorithms/points/change/passes.hpp"
#include "algorithms/points/inputs.hpp"
#include "algorithms/quantiles.hpp"
#include "core/checks.hpp"

namespace rankfold::algorithms {
namespace {

// Between these, no square of a length overflows or underflows.
constexpr double least_length = 1e-100, greatest_length = 1e100;
// The distances that wait for their median, and for the plot, may take this much of the memory.
constexpr double memory_share_of_distances = 0.125;
// The plot's colours reach these quantiles, so that a few outliers do not wash them out.
constexpr double plotted_tail = 0.02;

void check_length(const char* option, const std::optional<double>& length) {
  require({option, length});
  if (*length >= least_length && *length <= greatest_length) return;
  throw InputError("{} is a length, so it must be from {} to {}, not {}", mention(option), least_length,
                   greatest_length, *length);
}

void check_tree(const Input& input, const char* role, const ChangeOptions& options) {
  const KeptCloud* kept = kept_cloud(input);
  if (!kept || kept->options().z_scale.value_or(1) == options.z_scale.value_or(1)) return;
  throw InputError("{} is a tree that was built with another {}; give the same", role, mention("z-scale"));
}

void declare_output(Job& job, const Output& out, const io::Source& cores, ChangeOutputs& outputs) {
  std::vector<std::string> names{"distance",      "lod",          "significant", "count_before", "count_after",
                                 "spread_before", "spread_after", "nx",          "ny",           "nz"};
  const auto* name = std::get_if<std::string>(&out.destination);
  const bool with_points = name && io::holds_points(*name);
  if (with_points) names.insert(names.begin(), {"x", "y", "z"});
  (with_points ? outputs.table : outputs.changes) =
      job.output(out, {"out", DType::float64, {cores.row_count(), std::ssize(names)}, &cores, names});
}

/// Refuses a result that is probably wrong, and says what else may surprise.
void review(Job& job, const ChangeOptions& options, const ChangeTotals& sums, Index cores) {
  if (2 * sums.normals.level > sums.normals.normals && !options.towards && !options.towards_up) {
    throw InputError(
        "this is a cliff: {} of {} normals are within 15 degrees of level, so up does not tell gain from loss; give {} "
        "a position that it faces, such as the scanner's, or {}",
        sums.normals.level, sums.normals.normals, mention("towards"), mention("towards", "up"));
  }
  if (sums.tally.walls > 0 && !options.towards) {
    job.notice(
        fmt::format("{} cores lie on walls, where the sign of a change is chance; give {} a position that they "
                    "face, such as the scanner's",
                    sums.tally.walls, mention("towards")));
  }
  if (sums.normals.cut_off > 0) {
    job.notice(
        fmt::format("{} cores were not measured, though a survey lies along their normals beyond {}; raise it if "
                    "they can have moved so far",
                    sums.normals.cut_off, mention("depth", *options.depth)));
  }
  if (cores > 0 && sums.tally.measured == 0) {
    job.notice(fmt::format("no core was measured; if the surveys overlap, then {}, {} or {} is too small for them",
                           mention("normal-radius"), mention("radius"), mention("depth")));
  }
}

}  // namespace

void check(const ChangeOptions& options) {
  require({"normal-radius", !options.normal_radius.empty()});
  for (const double radius : options.normal_radius) check_length("normal-radius", radius);
  check_length("radius", options.radius);
  check_length("depth", options.depth);
  if (!(options.registration_error >= 0 && std::isfinite(options.registration_error))) {
    throw InputError("{} must be finite, and 0 or more, not {}", mention("registration-error"),
                     options.registration_error);
  }
  for (const double coordinate : options.towards.value_or(std::array<double, 3>{})) {
    if (!std::isfinite(coordinate)) throw InputError("{} is a position, so it must be finite", mention("towards"));
  }
  if (options.towards && options.towards_up) throw InputError("{} is either a position or up", mention("towards"));
  check_shaping({options.z_scale, options.classes});
}

Changed change(Job& job, const Input& after, const Input& before, const ChangeOptions& options, bool mapped) {
  check(options);
  check_tree(after, "after", options);
  check_tree(before, "before", options);
  check_tree(options.cores, "cores", options);
  PointInputs clouds(job, {options.z_scale, options.classes});
  const auto later = clouds.open(after, "after");
  const auto earlier = clouds.open(before, "before");
  const auto cores = options.cores ? clouds.open_places(options.cores, "cores") : later;
  for (const auto& points : {later, earlier, cores}) {
    if (coordinates_of(*points) == 3) continue;
    throw InputError("{} has only two coordinates, and change along a normal needs z", points->name());
  }
  clouds.require_one_space(options.towards ? "towards" : nullptr);
  ChangeOutputs outputs;
  declare_output(job, options.out, *cores, outputs);

  const Index count = cores->row_count(), columns = mapped ? 1 + change::Report::map_columns : 1;
  const ScratchNeeds needs{
      count * columns * Index{sizeof(double)} / job.ranks(), memory_share_of_distances, options.scratch, {options.out}};
  const ScratchPlace place = job.scratch().place(needs);
  const auto distances = job.scratch().array(place, DType::float64, {count}, cores->shares());
  const auto map =
      mapped ? job.scratch().array(place, DType::float64, {count, change::Report::map_columns}, cores->shares())
             : nullptr;
  outputs.distances = &distances->sink();
  outputs.map = map ? &map->sink() : nullptr;

  const ChangeTotals sums = measure_change(job, {*later, *earlier, *cores}, options, needs, outputs);
  review(job, options, sums, count);
  clouds.note_noise();
  distances->seal();
  const std::vector<double> found =
      quantiles(job, distances->source(), mapped ? std::vector{0.5, plotted_tail, 1 - plotted_tail} : std::vector{0.5});
  Changed result{{count, sums.tally.measured, sums.tally.significant,
                  exact::mean(exact::finite_part(sums.distances), sums.tally.measured), found[0]},
                 later->name(),
                 earlier->name()};
  if (!map) return result;
  map->seal();
  result.map = map_change(job, map->source(), sums.tally.measured, std::max(std::abs(found[1]), std::abs(found[2])));
  return result;
}

}  // namespace rankfold::algorithms
