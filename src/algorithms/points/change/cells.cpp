#include "algorithms/points/change/cells.hpp"

#include <algorithm>

#include "algorithms/points/clouds.hpp"
#include "kernels/change/steps.hpp"
#include "kernels/exact/terms.hpp"

namespace rankfold::algorithms {
namespace {

using change::Vector;

constexpr Index run_cells = 256;
constexpr int table_width = change::Report::table_columns, band_count = 5;
/// A cell's sums, for each survey, as they merge, and on the host.
constexpr Index bytes_per_cell = 4 * Index{3 * sizeof(Index)};
constexpr double memory_share_of_cores = 0.125;
/// A raster that is larger than both comes from a stray point, or from a spacing in another unit.
constexpr double most_cells_anyway = 0x1p26, most_cells_per_point = 256;

bool is_raster(const Output& out) {
  const auto* name = std::get_if<std::string>(&out.destination);
  return name && io::holds_rasters(*name);
}

OutputPlan plan_for(const Output& out, Index occupied, const change::Raster& raster) {
  OutputPlan plan{.role = "out", .shape = {occupied, table_width}, .column_names = change_columns(true)};
  if (!is_raster(out)) return plan;
  plan.shape = {raster.rows, raster.columns, band_count};
  plan.column_names = change_columns(false);
  plan.column_names.resize(band_count);
  plan.placement = {raster.first_column * raster.side, (raster.first_row + 1) * raster.side, raster.side};
  return plan;
}

}  // namespace

std::vector<std::string> change_columns(bool with_points) {
  std::vector<std::string> names{"distance",      "lod",          "significant", "count_before", "count_after",
                                 "spread_before", "spread_after", "nx",          "ny",           "nz"};
  if (with_points) names.insert(names.begin(), {"x", "y", "z"});
  return names;
}

void ChangeCells::expect_output(Job& job, const Output& out) { job.expect_output(out, plan_for(out, 0, {})); }

ChangeCells::ChangeCells(Job& job, const io::Source& after, const io::Source& before, const ChangeOptions& options)
    : job_(job),
      options_(options),
      surveys_{{{after, layout_of<double>(after, false, 1)}, {before, layout_of<double>(before, false, 1)}}} {
  lay_out();
  const Index cells = raster_.rows * raster_.columns;
  const ScratchNeeds needs{
      cells * Index{sizeof(Vector)} / job.ranks(), memory_share_of_cores, options.scratch, {options.out}};
  cores_ = job.scratch().array(job.scratch().place(needs), DType::float64, {cells, 3});
  const Index at_once = job.plan(round_up(job.free_memory() / 2 / bytes_per_cell + 1, run_cells));
  for (Index first = 0; first < cells; first += at_once) place_cores({first, std::min(first + at_once, cells)});
  cores_->seal();
  declare_output();
}

void ChangeCells::lay_out() {
  for (const Cloud<double>& cloud : surveys_) {
    const Survey survey(job_, cloud, std::max<Index>(cloud.count(), 1), 1);
    require_usable(cloud.source, survey.found_rows());
    box_.include(survey.box());
  }
  const double side = *options_.spacing, first_column = std::floor(box_.low.x / side),
               first_row = std::floor(box_.high.y / side);
  const double columns = std::floor(box_.high.x / side) - first_column + 1,
               rows = first_row - std::floor(box_.low.y / side) + 1;
  const auto points = static_cast<double>(surveys_[0].count() + surveys_[1].count());
  if (!(columns * rows <= std::max(most_cells_anyway, most_cells_per_point * points) &&
        std::max(columns, rows) < 0x1p31)) {
    throw InputError(
        "{} makes {:.12g} by {:.12g} cells for {} points, from ({}, {}) to ({}, {}); raise it, or leave out any stray "
        "points",
        mention("spacing", side), columns, rows, points, box_.low.x, box_.low.y, box_.high.x, box_.high.y);
  }
  raster_ = {side, first_column, first_row, static_cast<Index>(columns), static_cast<Index>(rows)};
}

void ChangeCells::place_cores(Range cells) {
  const double base = sums::Table::base_for(surveys_[0].count() + surveys_[1].count());
  const double factor = sums::Table::factor_for(std::max(std::abs(box_.low.z), std::abs(box_.high.z)), base);
  std::vector<Index> both(sums::Table::word_count(cells.size(), 1));
  for (const Cloud<double>& cloud : surveys_) {
    auto words = Buffer<Index>::zeros(job_.device(), std::ssize(both));
    const auto add = [&](const Tile& tile) {
      take_steps(job_, tile.rows.size(),
                 change::SumHeights{cloud.rows(tile.input(0), tile.rows.size()),
                                    raster_,
                                    cells.begin,
                                    {words.data(), cells.size(), 1, nullptr, base},
                                    factor});
    };
    job_.run({.name = "filling cells",
              .rows = cloud.count(),
              .inputs = {{&cloud.source, cloud.slicing()}},
              .folds = {{words, comm::Reduction::sum}},
              .compute = add,
              .work_per_row = 0});
    std::ranges::transform(both, words.download(), both.begin(), std::plus());
  }
  for (Index cell = 0; cell < cells.size(); ++cell) {
    if (cell % run_cells == 0) run_starts_.push_back(run_starts_.back());
    run_starts_.back() += both[cell] > 0;
  }
  const sums::Table table{both.data(), cells.size(), 1, &factor, base};
  const auto place = [&](const Tile& tile) {
    std::vector<Vector> cores;
    for (Index cell = tile.rows.begin; cell < tile.rows.end; ++cell)
      cores.push_back({raster_.x_of(cells.begin + cell), raster_.y_of(cells.begin + cell),
                       both[cell] > 0 ? table.mean(cell, 0) : quiet_nan<double>()});
    job_.device().upload(tile.output(0), cores.data(), std::ssize(cores) * Index{sizeof(Vector)});
  };
  job_.run({.name = "placing cores",
            .rows = cells.size(),
            .outputs = {{&cores_->sink(), by_rows(3, cells.begin)}},
            .compute = place,
            .work_per_row = 0});
}

void ChangeCells::declare_output() {
  OutputPlan plan = plan_for(options_.out, occupied(), raster_);
  for (const Cloud<double>& cloud : surveys_) {
    if (!plan.placement || plan.placement->system.plan_code != 0 || cloud.source.meaning().system.name().empty())
      continue;
    plan.placement->system = cloud.source.meaning().system;
    plan.file_attributes = cloud.source.description().file_attributes;
  }
  out_ = job_.output(options_.out, plan);
}

ChangeOptions ChangeCells::completed() const {
  constexpr double beyond_rounding = 1 + 0x1p-30;
  ChangeOptions options = options_;
  const double heights = (box_.high.z - box_.low.z) * std::abs(options.z_scale.value_or(1));
  options.radius = options.radius.value_or(raster_.side * std::sqrt(0.5) * beyond_rounding);
  options.depth = options.depth.value_or(std::max(heights, raster_.side) * beyond_rounding);
  return options;
}

ChangeResult::Volume ChangeCells::report(const io::Source& table, Index measured) const {
  struct Row {
    Vector at;
    change::Change change;
  };
  struct Sums {
    exact::Accumulator gain, loss, all;
  };
  const Device& device = job_.device();
  const bool is_dense = is_raster(options_.out);
  const Range cells{0, table.row_count()};
  auto words = Buffer<Index>::zeros(device, sizeof(Sums) / sizeof(Index));
  const auto fetch_sums = [&] { return device.fetch(reinterpret_cast<const Sums*>(words.data()), 1).front(); };
  Pass pass{.name = "adding up volumes",
            .rows = std::ssize(run_starts_) - 1,
            .inputs = {{&table, by_runs_of_rows(cells, run_cells, table_width)}},
            .folds = {{words, comm::Reduction::sum}},
            .work_per_row = 0};
  const auto occupied_in = [this](Range runs) {
    return by_rows(table_width).part({run_starts_[runs.begin], run_starts_[runs.end]});
  };
  if (out_)
    pass.outputs = {{out_, is_dense ? by_runs_of_rows(cells, run_cells, band_count)
                                    : Slicing{run_cells * table_width, occupied_in}}};
  pass.compute = [&](const Tile& tile) {
    Sums sums = fetch_sums();
    std::vector<double> written;
    for (const Row& row : device.fetch(tile.input<Row>(0),
                                       cells.within({tile.rows.begin * run_cells, tile.rows.end * run_cells}).size())) {
      const auto values = bits_as<std::array<double, table_width>>(row);
      if (is_dense) {
        for (int band = 0; band < band_count; ++band)
          written.push_back(row.at.finite() ? values[3 + band] : quiet_nan<double>());
      } else if (row.at.finite()) {
        written.insert(written.end(), values.begin(), values.end());
      }
      // On a slope, a cell's area is its area in plan over the normal's z.
      const double height = row.change.distance / std::max(std::abs(row.change.normal.z), change::wall_steepness);
      if (!std::isfinite(height)) continue;
      exact::add(sums.all, height);
      if (row.change.significant != 0) exact::add(height > 0 ? sums.gain : sums.loss, std::abs(height));
    }
    for (exact::Accumulator* sum : {&sums.gain, &sums.loss, &sums.all}) sum->carry();
    device.upload(words.data(), &sums, sizeof sums);
    if (out_ && !written.empty())
      device.upload(tile.output(0), written.data(), std::ssize(written) * Index{sizeof(double)});
  };
  job_.run(pass);
  const Sums sums = fetch_sums();
  const double area = raster_.side * raster_.side, gain = exact::to_double(sums.gain) * area,
               loss = exact::to_double(sums.loss) * area;
  return {gain, loss, gain - loss, exact::to_double(sums.all) * area, static_cast<double>(measured) * area};
}

}  // namespace rankfold::algorithms
