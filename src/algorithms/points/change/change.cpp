#include "algorithms/points/change/change.hpp"

#include <cmath>

#include "algorithms/points/change/cells.hpp"
#include "algorithms/points/change/passes.hpp"
#include "algorithms/points/inputs.hpp"
#include "algorithms/quantiles.hpp"
#include "core/checks.hpp"

namespace rankfold::algorithms {
namespace {

// What waits for the median, the plot and the volumes may take this much of the memory.
constexpr double memory_share_of_distances = 0.125;

void declare_output(Job& job, const Output& out, const io::Source& cores, ChangeOutputs& outputs) {
  const auto* name = std::get_if<std::string>(&out.destination);
  const bool with_points = name && (io::holds_points(*name) || io::holds_tables(*name));
  const std::vector<std::string> names = change_columns(with_points);
  (with_points ? outputs.table : outputs.changes) =
      job.output(out, {"out", DType::float64, {cores.row_count(), std::ssize(names)}, &cores, names});
}

bool is_cliff(const ChangeTotals& sums) { return 2 * sums.normals.level > sums.normals.normals; }

/// Refuses a result that is probably wrong, and says what else may surprise.
void review(Job& job, const ChangeOptions& options, const ChangeTotals& sums, Index cores) {
  if (is_cliff(sums) && !options.towards && !options.towards_up) {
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
  } else if (options.spacing && sums.tally.measured < cores / 4 * 3) {
    job.notice(
        fmt::format("only {} of {} cells were measured, and the volumes leave out the rest; if the surveys cover the "
                    "same ground, they are too sparse for {}",
                    sums.tally.measured, cores, mention("spacing", *options.spacing)));
  }
}

}  // namespace

void check(const ChangeOptions& options) {
  if (options.spacing) check_length("spacing", options.spacing);
  forbid_together({"spacing", options.spacing}, {"cores", options.cores});
  if (!options.spacing) require({"normal-radius", !options.normal_radius.empty()});
  require_with({"towards", options.towards}, {"normal-radius", !options.normal_radius.empty()});
  for (const double radius : options.normal_radius) check_length("normal-radius", radius);
  if (!options.spacing || options.radius) check_length("radius", options.radius);
  if (!options.spacing || options.depth) check_length("depth", options.depth);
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
  check_tree(after, "after", options.z_scale);
  check_tree(before, "before", options.z_scale);
  check_tree(options.cores, "cores", options.z_scale);
  PointInputs clouds(job, {options.z_scale, options.classes});
  const auto later = clouds.open(after, "after");
  const auto earlier = clouds.open(before, "before");
  const auto given_cores = options.cores ? clouds.open_places(options.cores, "cores") : later;
  for (const auto& points : {later, earlier, given_cores}) {
    if (coordinates_of(*points) == 3) continue;
    throw InputError("{} has only two coordinates, and change along a normal needs z", points->name());
  }
  clouds.require_one_space(options.towards ? "towards" : nullptr);
  ChangeOutputs outputs;
  std::optional<ChangeCells> cells;
  if (options.spacing) {
    ChangeCells::expect_output(job, options.out);
    cells.emplace(job, *later, *earlier, options);
  } else {
    declare_output(job, options.out, *given_cores, outputs);
  }
  const io::Source& cores = cells ? cells->cores() : *given_cores;
  const ChangeOptions complete = cells ? cells->completed() : options;

  const Index map_columns = mapped ? change::Report::map_columns : 0,
              table_columns = cells ? change::Report::table_columns : 0;
  const ScratchNeeds needs{cores.row_count() * (1 + map_columns + table_columns) * Index{sizeof(double)} / job.ranks(),
                           memory_share_of_distances,
                           options.scratch,
                           {options.out}};
  const ScratchPlace place = job.scratch().place(needs);
  const auto waiting = [&](Index columns, io::Sink*& sink) -> std::unique_ptr<SpillArray> {
    if (columns == 0) return nullptr;
    auto array = job.scratch().array(place, DType::float64, {cores.row_count(), columns}, cores.shares());
    sink = &array->sink();
    return array;
  };
  const auto distances = waiting(1, outputs.distances), map = waiting(map_columns, outputs.map),
             table = waiting(table_columns, outputs.table);

  const ChangeTotals sums = measure_change(job, {*later, *earlier, cores}, complete, needs, outputs);
  const Index count = cells ? cells->occupied() : cores.row_count(), measured = sums.tally.measured;
  review(job, complete, sums, count);
  clouds.note_noise();
  distances->seal();
  Changed result{{count, measured, sums.tally.significant, exact::mean(exact::finite_part(sums.distances), measured),
                  quantiles(job, distances->source(), {0.5}).front()},
                 later->name(),
                 earlier->name()};
  if (cells) {
    table->seal();
    result.volume = cells->report(table->source(), measured);
  }
  if (!map) return result;
  map->seal();
  result.map = map_change(job, map->source(), sums.tally, is_cliff(sums), options.spacing);
  return result;
}

}  // namespace rankfold::algorithms
