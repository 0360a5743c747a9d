// If both surveys' trees fit, the cores stream past them. Otherwise all three clouds are cut into regions, whose
// halos are as wide as a core can reach.

#include "algorithms/points/change/passes.hpp"

#include <algorithm>

#include "algorithms/points/clouds.hpp"
#include "algorithms/points/spatial/partitioned_bvh.hpp"
#include "kernels/change/change.hpp"
#include "kernels/dot/dot.hpp"

namespace rankfold::algorithms {
namespace {

using change::Change;

// The more cores are ordered together, the more of the trees they share. A CPU pays for each new page.
constexpr Index gpu_tile_rows = Index{1} << 23;
constexpr Index cpu_tile_rows = Index{1} << 18;
// Reporting holds three runs of changes on their way in, one in order, and two of each output.
constexpr Index changes_in_a_report = 8;
// For the sake of a notice, a rank builds trees of so many more points, and of one more for every so many cores.
constexpr Index first_rows_to_spare = Index{1} << 22, cores_per_spare_row = 8;

class Comparer {
 public:
  Comparer(Job& job, const ChangeInputs& inputs, const ChangeOptions& options, const ChangeOutputs& outputs)
      : job_(job),
        options_(options),
        outputs_(outputs),
        z_scale_(options.z_scale.value_or(1)),
        after_(cloud_of(inputs.after)),
        before_(cloud_of(inputs.before)),
        cores_(cloud_of(inputs.cores)),
        cylinder_(change::Cylinder::of(*options.radius, *options.depth)) {}

  ChangeTotals run(ScratchNeeds needs) {
    if (job_.plan(trees_fit()) != 0) return with_whole_trees();
    const Index survey_bytes = (after_.count() + before_.count()) * after_.sorted_row_bytes();
    needs.bytes =
        (survey_bytes + survey_bytes / 3 + cores_.count() * (cores_.sorted_row_bytes() + Index{sizeof(Change)})) /
        job_.ranks();
    needs.memory_share = 1.0 / memory_parts;
    const ScratchPlace place = job_.scratch().place(needs);
    plan_sizes(job_.free_memory() / (place.in_memory() ? memory_parts : 1));

    const Survey<double> later(job_, after_, piece_rows_, regions_), earlier(job_, before_, piece_rows_, regions_);
    require_usable(before_.source, earlier.found_rows());
    require_usable(after_.source, later.found_rows());
    const bool can_stay = !place.in_memory() && !after_.source.is_distributed() && !before_.source.is_distributed();
    if (can_stay && later.is_tiled() && earlier.is_tiled() &&
        (&cores_.source == &after_.source || is_tiled(job_, cores_, core_rows_))) {
      Surveys surveys{{job_, after_, later, piece_rows_}, {job_, before_, earlier, piece_rows_}};
      return stream_cores(surveys, core_rows_);
    }
    std::vector<tree::Sample<double>> samples = later.samples;
    samples.insert(samples.end(), earlier.samples.begin(), earlier.samples.end());
    const double reach = std::max(std::ranges::max(options_.normal_radius), std::sqrt(cylinder_.reach()));
    return by_regions(
        tree::map_regions(samples, static_cast<int>(regions_), {.distance = reach}, job_.device().threads()), place);
  }

 private:
  struct Surveys {
    PartitionedBvh<double> after, before;
    /// How many more may go into trees that only the lines of empty cylinders need.
    Index rows_to_spare = first_rows_to_spare;
  };

  /// Where some cores lie, and the region that they belong to.
  struct Whereabouts {
    tree::Box<double> extent;
    std::optional<int> home;
  };

  /// Shows a workspace the trees of one survey that the cores can reach.
  struct TreesNear {
    PartitionedBvh<double>& bvh;
    const Whereabouts& cores;
    Index& rows_to_spare;

    void operator()(double reach, const std::function<void(const change::Tree&)>& take) const {
      const auto show = [&](const nearest::Target<double>& target, const nearest::Numbering&) { take(target.tree); };
      for (int region = 0; region < std::ssize(bvh.regions()); ++region) {
        const tree::Extent& extent = bvh.regions()[region].extent;
        if (bvh.has_halos()) {
          if (region == cores.home) bvh.visit(region, {}, show);
        } else if (!extent.is_empty() && least_squared(extent.box<double>(), cores.extent) <= reach) {
          bvh.visit(region, {cores.extent, reach}, show);
        }
      }
      bvh.serve_others();
    }

    void further(const std::function<std::vector<change::Flag>(const std::vector<change::Box>&)>& reached,
                 const std::function<void(const change::Tree&)>& take) const {
      std::vector<int> regions;
      std::vector<change::Box> boxes;
      for (int region = 0; region < std::ssize(bvh.regions()) && rows_to_spare > 0; ++region) {
        if (bvh.regions()[region].extent.is_empty() || region == cores.home) continue;
        regions.push_back(region);
        boxes.push_back(bvh.regions()[region].extent.box<double>());
      }
      const std::vector<change::Flag> flags = boxes.empty() ? std::vector<change::Flag>() : reached(boxes);
      for (std::size_t i = 0; i < regions.size() && rows_to_spare > 0; ++i) {
        if (!flags[i].is_up) continue;
        bvh.visit(regions[i], {}, [&](const nearest::Target<double>& target, const nearest::Numbering&) {
          take(target.tree);
          rows_to_spare -= std::max(target.tree.count, least_piece_rows);
        });
      }
      bvh.serve_others();
    }
  };

  Cloud<double> cloud_of(const io::Source& points) const {
    return {points, layout_of<double>(points, false, z_scale_)};
  }

  bool trees_fit() const {
    if (std::max(after_.count(), before_.count()) > tree::most_rows) return false;
    Index bytes = std::max(after_.stored_bytes(after_.count()), before_.stored_bytes(before_.count()));
    for (const Cloud<double>* survey : {&after_, &before_})
      bytes += PartitionedBvh<double>::bytes(job_.device(), *survey, survey->count());
    return bytes <= job_.free_memory() / 4 * 3;
  }

  void plan_sizes(Index budget) {
    const Cloud<double>& larger = after_.count() > before_.count() ? after_ : before_;
    piece_rows_ = PartitionedBvh<double>::plan_piece_rows(job_, larger, budget / 4);
    const auto bytes = [&](Index rows) {
      return SortedQueries<double>::task_bytes(cores_, rows) + change_bytes(rows) + work_bytes(rows);
    };
    core_rows_ = job_.plan(
        std::clamp<Index>(cores_.count(), 1, rows_within(budget / 2, {least_piece_rows, gpu_tile_rows}, bytes)));
    regions_ = plan_regions(job_, larger.count(), piece_rows_);
    after_run_rows_ = plan_run_rows(job_, after_, budget);
    before_run_rows_ = plan_run_rows(job_, before_, budget);
    core_run_rows_ = plan_run_rows(job_, cores_, budget, changes_in_a_report * Index{sizeof(Change)});
  }

  static Index change_bytes(Index rows) { return round_up(rows * Index{sizeof(Change)}, device_alignment); }

  Index work_bytes(Index rows) const {
    return dispatch(job_.device(), [&]<class On>(const On& on) {
      const tree::Footprint ordered = tree::queries_footprint<double>(on, rows);
      return ordered.kept + std::max(ordered.work, change::Workspace<On>::bytes(rows));
    });
  }

  void measure(Surveys& surveys, const tree::Rows<double>& rows, const Whereabouts& where, Change* changes,
               Scratch work) const {
    const std::array<double, 3> towards = options_.towards.value_or(std::array<double, 3>{});
    const change::Vector viewpoint{towards[0], towards[1], towards[2] * z_scale_};
    surveys.rows_to_spare += rows.count / cores_per_spare_row;
    const TreesNear before{surveys.before, where, surveys.rows_to_spare},
        after{surveys.after, where, surveys.rows_to_spare};
    dispatch(job_.device(), [&](const auto& on) {
      const Scratch kept = carve(work, tree::queries_footprint<double>(on, rows.count).kept);
      const change::Cores cores = order_queries(on, rows, kept, work);
      const change::Workspace workspace(on, cores, work);
      const auto find_normals = [&](const TreesNear& survey) {
        for (const double radius : options_.normal_radius) {
          workspace.find_normals(radius, options_.towards ? &viewpoint : nullptr, survey);
        }
      };
      find_normals(before);
      if (surveys.after.is_wanted_anywhere(workspace.settle_normals())) find_normals(after);
      workspace.compare(cylinder_, options_.registration_error, before, after, changes);
    });
  }

  /// `fill(tile, rows, changes, scratch)` gives the changes of a tile's finite cores.
  using Filler = std::function<void(const Tile&, const tree::Rows<double>&, Change*, Scratch)>;

  /// A pass whose rows are runs of cores, and which may have other inputs before them.
  ChangeTotals report(Pass pass, Index run_rows, const Filler& fill,
                      const std::function<Index(Index)>& filler_bytes) const {
    const Range all{0, cores_.count()};
    pass.rows = ceil_div(all.size(), run_rows);
    pass.inputs.push_back({&cores_.source, cores_.slicing(0, run_rows)});
    for (io::Sink* sink : {outputs_.distances, outputs_.changes, outputs_.table, outputs_.map}) {
      if (sink)
        pass.outputs.push_back(
            {sink, by_runs_of_rows(all, run_rows, sink == outputs_.distances ? 1 : sink->shape()[1])});
    }
    auto words = Buffer<Index>::zeros(job_.device(), sizeof(ChangeSums) / sizeof(Index));
    auto* sums = reinterpret_cast<ChangeSums*>(words.data());
    auto more_words = Buffer<Index>::zeros(job_.device(), sizeof(change::NormalTally) / sizeof(Index));
    auto* normals = reinterpret_cast<change::NormalTally*>(more_words.data());
    pass.folds = {{words, comm::Reduction::sum}, {more_words, comm::Reduction::sum}};
    pass.scratch_bytes = [&](Index runs) {
      return (outputs_.changes ? 0 : change_bytes(runs * run_rows)) + filler_bytes(runs * run_rows);
    };
    pass.compute = [&](const Tile& tile) {
      const Index count = Range{tile.rows.begin * run_rows, tile.rows.end * run_rows}.within(all).size();
      Scratch scratch = tile.scratch;
      std::size_t next = 0;
      change::Report job{.cores = cores_.rows(tile.inputs.back(), count), .distances = tile.output<double>(next++)};
      job.changes = outputs_.changes ? tile.output<Change>(next++) : scratch.take<Change>(count);
      job.table = outputs_.table ? tile.output<double>(next++) : nullptr;
      job.map = outputs_.map ? tile.output<double>(next++) : nullptr;
      fill(tile, job.cores, job.changes, scratch);
      dispatch(job_.device(), [&](const auto& on) {
        change::report(on, job, &sums->tally, normals);
        dot::accumulate(on, {job.distances, DType::float64}, dot::ones, count, sums->distances.limbs);
      });
    };
    job_.run(pass);
    ChangeTotals total;
    job_.device().download(static_cast<ChangeSums*>(&total), sums, sizeof(ChangeSums));
    job_.device().download(&total.normals, normals, sizeof total.normals);
    total.distances.carry();
    return total;
  }

  ChangeTotals stream_cores(Surveys& surveys, Index tile_rows, std::optional<int> home = {}) const {
    const auto fill = [&](const Tile&, const tree::Rows<double>& rows, Change* changes, Scratch work) {
      measure(surveys, rows, {box_around(job_.device(), rows), home}, changes, work);
    };
    return report({.name = "measuring change", .preferred_tile_rows = tile_rows}, 1, fill,
                  [&](Index rows) { return work_bytes(rows); });
  }

  ChangeTotals with_whole_trees() const {
    Surveys surveys{{job_, after_}, {job_, before_}};
    require_usable(before_.source, !surveys.before.regions().front().extent.is_empty());
    require_usable(after_.source, !surveys.after.regions().front().extent.is_empty());
    return stream_cores(surveys, job_.device().is_gpu() ? gpu_tile_rows : cpu_tile_rows, 0);
  }

  void search(SortedQueries<double>& cores, const tree::RegionMap<double>& map, const ScratchPlace& place) const {
    const SortedCloud<double> after(job_, after_, map, true, after_run_rows_, place);
    const SortedCloud<double> before(job_, before_, map, true, before_run_rows_, place);
    Surveys surveys{{job_, after_, after, map, piece_rows_}, {job_, before_, before, map, piece_rows_}};
    cores.answer_all(
        core_rows_, change_bytes(core_rows_) + work_bytes(core_rows_), [&](const SortedQueries<double>::Task& task) {
          Scratch work = task.scratch;
          auto* changes = work.take<Change>(task.rows.count);
          measure(surveys, task.rows, {task.home ? task.extent : tree::Box<double>::empty(), task.home}, changes, work);
          return changes;
        });
  }

  ChangeTotals by_regions(const tree::RegionMap<double>& map, const ScratchPlace& place) const {
    SortedQueries<double> cores(job_, cores_, map, core_run_rows_, sizeof(Change), place);
    search(cores, map, place);
    const auto fill = [&](const Tile& tile, const tree::Rows<double>&, Change* changes, Scratch) {
      cores.unsort(tile, changes);
    };
    return report({.name = "writing", .inputs = cores.inputs(), .preferred_tile_rows = 1}, core_run_rows_, fill,
                  [](Index) { return Index{0}; });
  }

  Job& job_;
  const ChangeOptions& options_;
  const ChangeOutputs& outputs_;
  double z_scale_;
  Cloud<double> after_, before_, cores_;
  change::Cylinder cylinder_;
  /// The most that are searched at once.
  Index piece_rows_ = 0, core_rows_ = 0;
  Index regions_ = 0;
  Index after_run_rows_ = 0, before_run_rows_ = 0, core_run_rows_ = 0;
};

}  // namespace

ChangeTotals measure_change(Job& job, const ChangeInputs& inputs, const ChangeOptions& options, ScratchNeeds needs,
                            const ChangeOutputs& outputs) {
  return Comparer(job, inputs, options, outputs).run(std::move(needs));
}

}  // namespace rankfold::algorithms
