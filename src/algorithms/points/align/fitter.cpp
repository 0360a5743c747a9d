#include "algorithms/points/align/fitter.hpp"

#include "algorithms/points/spatial/index.hpp"
#include "algorithms/quantiles.hpp"
#include "io/arrays/memory.hpp"
#include "kernels/change/change.hpp"
#include "kernels/sums/sums.hpp"

namespace rankfold::algorithms {
namespace {

using icp::Vector;

constexpr Index scratch_columns = 14;
constexpr double memory_share_of_scratch = 0.4;
constexpr Index gpu_tile_rows = Index{1} << 22, cpu_task_rows = Index{1} << 18;
/// By default, so many of the reference's points have so many neighbours within the normals' radius.
constexpr double share_with_neighbours = 0.75;
constexpr int neighbours = 24;
constexpr Index sampled_regions = 16;
constexpr Index term_count = icp::SumTerms::count;
/// A step ends with an atomic addition for each limb.
constexpr Index gpu_summing_steps = 1 << 14, cpu_summing_rows = 256;

}  // namespace

void move_points(Job& job, const io::Source& points, const icp::Pose& pose, io::Sink& moved) {
  const Cloud<double> cloud{points, layout_of<double>(points, false, 1)};
  const auto move = [&](const Tile& tile) {
    take_steps(job, tile.rows.size(),
               icp::Move{cloud.rows(tile.input(0), tile.rows.size()), pose, tile.output<Vector>(0)});
  };
  job.run({.name = "moving",
           .rows = cloud.count(),
           .inputs = {{&points, cloud.slicing()}},
           .outputs = {{&moved, by_rows(3)}},
           .compute = move,
           .work_per_row = 0});
}

Fitter::Fitter(Job& job, const io::Source& moving, const io::Source& reference, const Mesh* mesh,
               const AlignOptions& options)
    : job_(job),
      moving_(moving),
      mesh_(mesh),
      options_(options),
      reference_{reference, layout_of<double>(reference, mesh != nullptr, options.z_scale.value_or(1))} {
  if (mesh) nudge_ = Vector{0.5377, 0.3188, 0.7805} * (0x1p-20 * *options.max_distance);  // along no likely face
  place_ = job.scratch().place({moving.row_count() * scratch_columns * Index{sizeof(double)} / job.ranks(),
                                memory_share_of_scratch,
                                options.scratch,
                                {options.out, options.matrix}});
  const auto array = [&](Index columns) {
    return job.scratch().array(place_, DType::float64, {moving.row_count(), columns}, moving.shares());
  };
  moved_ = array(3);
  offsets_ = array(3);
  sizes_ = array(1);
  if (!mesh) normals_ = array(sizeof(icp::Normal) / sizeof(double));
  // The normals need as much room again, for trees with halos.
  if (job.anywhere(!trees_fit<double>(job, {&reference_}, (job.ranks() > 1 ? 3.0 : 1.5) / job.ranks()))) return;
  if (auto shards = distribute<double>(job, {&reference_}, nullptr, {}, Lifetime::job))
    shards_ = std::make_shared<Shards<double>>(std::move(*shards));
}

NearestRules Fitter::rules(double max_distance) const {
  return {.max_distance = max_distance,
          .z_scale = options_.z_scale.value_or(1),
          .split = Split::automatic,
          .scratch = {.folder = options_.scratch, .outputs = {options_.out, options_.matrix}}};
}

Direction Fitter::direction(const io::Source& queries, const NearestOutputs& outputs) const {
  return {.queries = queries, .reference = reference_.source, .mesh = mesh_, .outputs = outputs, .shards = shards_};
}

double Fitter::usual_normal_radius() {
  std::vector<Vector> points;
  const Cloud<double> stored{reference_.source, layout_of<double>(reference_.source, false, 1)};
  for (const tree::Sample<double>& sample :
       Survey(job_, stored, std::max<Index>(stored.count(), 1), sampled_regions).samples)
    points.push_back(sample.at);
  const Index count = std::ssize(points);
  const io::MemorySource sampled("samples", DType::float64, {count, 3},
                                 {reinterpret_cast<std::byte*>(points.data()), Rectangle::of({0, 3 * count})});
  const std::unique_ptr<SpillArray> distances = job_.scratch().array(place_, DType::float64, {count, neighbours});
  Direction to_neighbours = direction(sampled, {.distances = &distances->sink()});
  to_neighbours.top = neighbours;
  measure(job_, to_neighbours, rules(tree::infinity<double>));
  distances->seal();
  const double radius = quantiles_of_column(job_, distances->source(), neighbours - 1, {share_with_neighbours}).front();
  return radius > 0 ? radius : *options_.max_distance;
}

void Fitter::match(const icp::Pose& pose) {
  icp::Pose nudged = pose;
  nudged.shift = pose.shift + nudge_;
  move_points(job_, moving_, nudged.for_heights_in(options_.z_scale.value_or(1)), moved_->sink());
  moved_->seal();
  measure(job_, direction(moved_->source(), {.offsets = &offsets_->sink()}), rules(*options_.max_distance));
  offsets_->seal();
}

Pass Fitter::pass_over_planes(const char* name) const {
  Pass pass{.name = name, .rows = moving_.row_count(), .work_per_row = 0};
  for (const SpillArray* array : {moved_.get(), offsets_.get(), normals_.get()}) {
    if (array) pass.inputs.push_back({&array->source(), by_rows(array->source().shape()[1])});
  }
  return pass;
}

icp::Planes Fitter::planes_in(const Tile& tile) const {
  return {tile.input<Vector>(0), tile.input<Vector>(1), tile.inputs.size() > 2 ? tile.input<icp::Normal>(2) : nullptr,
          nudge_, options_.z_scale.value_or(1)};
}

void Fitter::fit_normals(double radius) {
  const std::unique_ptr<SpillArray> matches =
      job_.scratch().array(place_, DType::float64, {moving_.row_count(), 3}, moving_.shares());
  Pass finding = pass_over_planes("finding matches");
  finding.inputs.pop_back();
  finding.outputs = {{&matches->sink(), by_rows(3)}};
  finding.compute = [&](const Tile& tile) {
    take_steps(job_, tile.rows.size(), icp::FindMatches{planes_in(tile), tile.output<Vector>(0)});
  };
  job_.run(finding);
  matches->seal();

  const Device& device = job_.device();
  const Cloud<double> cores{matches->source(), {}};
  const auto work_bytes = [&](Index rows) {
    return dispatch(device, [&]<class On>(const On&) { return change::Workspace<On>::bytes(rows); });
  };
  const SpatialProblem<double> problem{.queries = cores,
                                       .references = {&reference_},
                                       .reach = {radius},
                                       .answer_bytes = sizeof(icp::Normal),
                                       .work_bytes = work_bytes,
                                       .task_rows = device.is_gpu() ? gpu_tile_rows : cpu_task_rows,
                                       .scratch = rules(0).scratch,
                                       .kept = job_.ranks() == 1 ? shards_ : nullptr};
  const std::unique_ptr<SpatialIndex<double>> index = plan_index(job_, problem);
  const Solver<double> solver = [&](const Task<double>& task) {
    const auto each_tree = [&](double reach, const auto& take) {
      index->trees(0).visit_all(
          task.home, {task.extent, reach},
          [&](const nearest::Target<double>& target, const nearest::Numbering&) { take(target.tree); });
    };
    Scratch work = task.scratch;
    const change::Moments* moments = dispatch(device, [&](const auto& on) {
      return change::Workspace(on, task.ordered, work).gather_balls(radius, each_tree);
    });
    take_steps(job_, task.ordered.count,
               icp::FitNormals{task.ordered, moments, static_cast<icp::Normal*>(task.answers)});
  };
  const Answers<double> answers = index->answers(solver);
  Pass pass = answers.pass_over(cores, "fitting normals");
  pass.outputs = {{&normals_->sink(), answers.slicing(normals_->sink().shape()[1])}};
  pass.scratch_bytes = [&](Index runs) { return answers.scratch_bytes(runs * answers.run_rows); };
  pass.compute = [&](const Tile& tile) {
    device.set_bytes(tile.output(0), 0, answers.rows_of(tile).size() * problem.answer_bytes);
    answers.find(answers.rows_of(tile), tile, tile.output(0), tile.scratch);
  };
  job_.run(pass);
  normals_->seal();
}

Fitter::Residuals Fitter::measure_residuals() {
  const tree::Extent empty = tree::Extent::empty();
  Buffer<Index> keys(job_.device(), std::vector(std::begin(empty.keys), std::end(empty.keys)));
  auto* extent = reinterpret_cast<tree::Extent*>(keys.data());
  Pass pass = pass_over_planes("measuring residuals");
  pass.outputs = {{&sizes_->sink(), by_rows(1)}};
  pass.folds = {{keys, comm::Reduction::min}};
  pass.scratch_bytes = [](Index rows) { return round_up(rows * Index{sizeof(Vector)}, device_alignment); };
  pass.compute = [&](const Tile& tile) {
    auto* matched = Scratch(tile.scratch).take<Vector>(tile.rows.size());
    take_steps(job_, tile.rows.size(), icp::SizeResiduals{planes_in(tile), tile.output<double>(0), matched});
    dispatch(job_.device(), [&](const auto& on) {
      extend(on, tree::Rows<double>{.values = matched, .count = tile.rows.size()}, tile.rows.begin, extent);
    });
  };
  job_.run(pass);
  sizes_->seal();
  return {quantiles(job_, sizes_->source(), {0.5}).front(), job_.device().fetch(extent, 1).front().box<double>()};
}

Fitter::Equations Fitter::solve(const tree::Box<double>& box, double cutoff) {
  const Device& device = job_.device();
  const double longest = *options_.max_distance, base = sums::Table::base_for(moving_.row_count());
  icp::FindTerms finding{.centre = box.centre(),
                         .longest_arm = std::sqrt(squared_length(box.half_sides())) + 0x1p-10 * longest,
                         .longest_residual = longest,
                         .cutoff = cutoff};
  const std::vector<double> factors(term_count, sums::Table::factor_for(2, base));
  auto words = Buffer<Index>::zeros(device, sums::Table::word_count(1, term_count));
  Pass pass = pass_over_planes("summing equations");
  pass.folds = {{words, comm::Reduction::sum}};
  pass.compute = [&](const Tile& tile) {
    finding.planes = planes_in(tile);
    const Index rows = tile.rows.size(), steps = device.is_gpu() ? gpu_summing_steps : ceil_div(rows, cpu_summing_rows);
    const Index length = ceil_div(rows, steps);
    // Neighbouring threads of a GPU take neighbouring rows.
    const Index stride = device.is_gpu() ? steps : 1, pitch = device.is_gpu() ? 1 : length;
    const sums::Table table{words.data(), 1, term_count, nullptr, base};
    take_steps(job_, std::min(steps, rows),
               icp::SumTerms{finding, table, factors.front(), rows, length, stride, pitch});
  };
  job_.run(pass);

  std::vector<Index> merged = words.download();
  const sums::Table table{merged.data(), 1, term_count, factors.data(), base};
  std::array<double, term_count> means{};
  for (Index term = 0; term < term_count && merged.front() > 0; ++term) means[term] = table.mean(0, term);
  const auto terms = bits_as<icp::Terms>(means);
  return {merged.front(), std::sqrt(terms.squared_residual) * longest, {terms, finding}};
}

}  // namespace rankfold::algorithms
