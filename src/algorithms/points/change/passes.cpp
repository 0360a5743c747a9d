// The cores meet both surveys in the spatial index, whose halos are as wide as a core can reach.

#include "algorithms/points/change/passes.hpp"

#include <algorithm>

#include "algorithms/points/clouds.hpp"
#include "algorithms/points/spatial/index.hpp"
#include "kernels/change/change.hpp"
#include "kernels/dot/dot.hpp"

namespace rankfold::algorithms {
namespace {

using change::Change;

// The more cores are ordered together, the more of the trees they share. A CPU pays for each new page.
constexpr Index gpu_tile_rows = Index{1} << 23;
constexpr Index cpu_tile_rows = Index{1} << 18;
// For the sake of a notice, a rank builds trees of so many more points, and of one more for every so many cores.
constexpr Index first_rows_to_spare = Index{1} << 22, cores_per_spare_row = 8;

/// Shows a workspace the trees of one survey that a task's cores can reach.
struct TreesNear {
  Job& job;
  PartitionedBvh<double>& bvh;
  std::optional<Peers<double>> peers;
  const Task<double>& task;
  /// How many more may go into trees that only the lines of empty cylinders need.
  Index& rows_to_spare;

  void operator()(double reach, const std::function<void(const change::Tree&)>& take) const {
    bvh.visit_all(task.home, {task.extent, reach},
                  [&](const nearest::Target<double>& target, const nearest::Numbering&) { take(target.tree); });
  }

  void follow_lines(const change::Cores& cores, const change::EmptyCylinders& empty) const {
    peers ? ask_peers(cores, empty) : visit_regions(cores, empty);
  }

 private:
  template <class Step>
  void take(const Step& step) const {
    dispatch(job.device(), [&](const auto& on) { change::for_each_core(on, step); });
  }

  /// Collective.
  void ask_peers(const change::Cores& cores, const change::EmptyCylinders& empty) const {
    const change::ToRanksOnLines lines{cores, empty, peers->top_tree, job.rank()};
    Distributor::of(job, lines).in_rounds(peers->capacity, [&](const Distributor& round) {
      const Buffer<tree::Point<double>> points = round.send_items(cores.points);
      const Buffer<change::Normal> normals = round.send_items(empty.normals);
      auto found = Buffer<change::Heights>::zeros(job.device(), round.received());
      (*this)(0, [&](const change::Tree& tree) {
        take(change::FollowLines{tree, {points.data(), points.size()}, {normals.data(), found.data(), empty.cylinder}});
      });
      Buffer<change::Heights> replies(job.device(), round.sent());
      round.send_back({{found.data(), replies.data(), sizeof(change::Heights)}});
      const change::NoteMetLines all{round.items().data(), replies.data(), empty.heights};
      // A core may have asked several ranks, so each one's replies have their own step.
      Index first = 0;
      for (const Index count : round.sent_to()) {
        take_steps(job, count, change::NoteMetLines{all.items + first, all.found + first, all.heights});
        first += count;
      }
    });
  }

  void visit_regions(const change::Cores& cores, const change::EmptyCylinders& empty) const {
    std::vector<int> regions;
    std::vector<change::Box> boxes;
    for (int region = 0; region < std::ssize(bvh.regions()) && rows_to_spare > 0; ++region) {
      if (bvh.regions()[region].extent.is_empty() || region == task.home) continue;
      regions.push_back(region);
      boxes.push_back(bvh.regions()[region].extent.box<double>());
    }
    if (boxes.empty()) return;
    const Buffer<change::Box> on_device(job.device(), boxes);
    auto marks = Buffer<change::Flag>::zeros(job.device(), on_device.size());
    take(change::MarkBoxes{cores, empty, on_device.data(), static_cast<int>(boxes.size()), marks.data()});
    const std::vector<change::Flag> flags = marks.download();
    for (std::size_t i = 0; i < regions.size() && rows_to_spare > 0; ++i) {
      if (!flags[i].is_up) continue;
      bvh.visit(regions[i], {}, [&](const nearest::Target<double>& target, const nearest::Numbering&) {
        take(change::FollowLines{target.tree, cores, empty});
        rows_to_spare -= std::max(target.tree.count, least_piece_rows);
      });
    }
  }
};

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

  ChangeTotals run(ScratchNeeds needs) const {
    const auto work_bytes = [&](Index rows) {
      return dispatch(job_.device(), [&]<class On>(const On&) { return change::Workspace<On>::bytes(rows); });
    };
    const SpatialProblem<double> problem{.queries = cores_,
                                         .references = {&after_, &before_},
                                         .reach = reach(),
                                         .answer_bytes = sizeof(Change),
                                         .work_bytes = work_bytes,
                                         .task_rows = job_.device().is_gpu() ? gpu_tile_rows : cpu_tile_rows,
                                         .scratch = std::move(needs)};
    const std::unique_ptr<SpatialIndex<double>> index = plan_index(job_, problem);
    Index rows_to_spare = first_rows_to_spare;
    const Solver<double> solver = [&](const Task<double>& task) {
      rows_to_spare += task.rows.count / cores_per_spare_row;
      measure(task, {job_, index->trees(0), index->peers(0), task, rows_to_spare},
              {job_, index->trees(1), index->peers(1), task, rows_to_spare});
    };
    return report(index->answers(solver));
  }

 private:
  Cloud<double> cloud_of(const io::Source& points) const {
    return {points, layout_of<double>(points, false, z_scale_)};
  }

  Reach reach() const {
    const double slanted = std::sqrt(cylinder_.reach());
    if (options_.normal_radius.empty()) return {slanted, false, cylinder_.radius};
    return {std::max(std::ranges::max(options_.normal_radius), slanted)};
  }

  static Index change_bytes(Index rows) { return round_up(rows * Index{sizeof(Change)}, device_alignment); }

  void measure(const Task<double>& task, const TreesNear& after, const TreesNear& before) const {
    const std::array<double, 3> towards = options_.towards.value_or(std::array<double, 3>{});
    const change::Vector viewpoint{towards[0], towards[1], towards[2] * z_scale_};
    dispatch(job_.device(), [&](const auto& on) {
      Scratch work = task.scratch;
      const change::Workspace workspace(on, task.ordered, work);
      const auto find_normals = [&](const TreesNear& survey) {
        for (const double radius : options_.normal_radius) {
          workspace.find_normals(radius, options_.towards ? &viewpoint : nullptr, survey);
        }
      };
      options_.normal_radius.empty() ? workspace.point_normals_up() : find_normals(before);
      if (workspace.settle_normals()) find_normals(after);
      workspace.compare(cylinder_, options_.registration_error, before, after, static_cast<Change*>(task.answers));
    });
  }

  ChangeTotals report(const Answers<double>& answers) const {
    const Index run_rows = answers.run_rows;
    Pass pass = answers.pass_over(cores_, "measuring change");
    for (io::Sink* sink : {outputs_.distances, outputs_.changes, outputs_.table, outputs_.map}) {
      if (sink) pass.outputs.push_back({sink, answers.slicing(sink == outputs_.distances ? 1 : sink->shape()[1])});
    }
    auto words = Buffer<Index>::zeros(job_.device(), sizeof(ChangeSums) / sizeof(Index));
    auto* sums = reinterpret_cast<ChangeSums*>(words.data());
    auto more_words = Buffer<Index>::zeros(job_.device(), sizeof(change::NormalTally) / sizeof(Index));
    auto* normals = reinterpret_cast<change::NormalTally*>(more_words.data());
    pass.folds = {{words, comm::Reduction::sum}, {more_words, comm::Reduction::sum}};
    pass.scratch_bytes = [&](Index runs) {
      return (outputs_.changes ? 0 : change_bytes(runs * run_rows)) + answers.scratch_bytes(runs * run_rows);
    };
    pass.compute = [&](const Tile& tile) {
      const Index count = answers.rows_of(tile).size();
      Scratch scratch = tile.scratch;
      std::size_t next = 0;
      change::Report job{.cores = cores_.rows(tile.inputs.back(), count), .distances = tile.output<double>(next++)};
      job.changes = outputs_.changes ? tile.output<Change>(next++) : scratch.take<Change>(count);
      job.table = outputs_.table ? tile.output<double>(next++) : nullptr;
      job.map = outputs_.map ? tile.output<double>(next++) : nullptr;
      answers.find(answers.rows_of(tile), tile, job.changes, scratch);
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

  Job& job_;
  const ChangeOptions& options_;
  const ChangeOutputs& outputs_;
  double z_scale_;
  Cloud<double> after_, before_, cores_;
  change::Cylinder cylinder_;
};

}  // namespace

ChangeTotals measure_change(Job& job, const ChangeInputs& inputs, const ChangeOptions& options, ScratchNeeds needs,
                            const ChangeOutputs& outputs) {
  return Comparer(job, inputs, options, outputs).run(std::move(needs));
}

}  // namespace rankfold::algorithms
