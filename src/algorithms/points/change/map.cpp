#include "algorithms/points/change/map.hpp"

#include <algorithm>
#include <cmath>

#include "algorithms/points/spatial/regions.hpp"
#include "algorithms/quantiles.hpp"

namespace rankfold::algorithms {
namespace {

// Cells are then a few pixels wide, and few of them are empty by chance.
constexpr double most_columns = 240, most_rows = 120;
constexpr double cores_in_a_cell = 4;
constexpr Index cell_words = sizeof(ChangeMap::Cell) / sizeof(Index);
constexpr int map_width = change::Report::map_columns, distance_column = 3, significant_column = 4;
// The colours reach these quantiles, so that a few outliers do not wash them out, but a small slide still counts.
constexpr double plotted_tail = 0.002;

/// The least of 1, 2 or 5 times a power of ten that is no less.
double rounded_up(double size) {
  if (!std::isnormal(size)) return 1;
  double power = 1;
  while (power > size) power /= 10;
  while (power * 10 <= size) power *= 10;
  return power * (size <= power ? 1 : size <= 2 * power ? 2 : size <= 5 * power ? 5 : 10);
}

Index place_of(double at, double first, const ChangeMap& map) {
  return static_cast<Index>((at / 2 - first / 2) / map.side * 2);
}

/// Returns the number of cells.
Index lay_out(ChangeMap& map, const tree::Box<double>& box, Index measured, std::optional<double> spacing) {
  const double across = box.half_sides().along(map.axes[0]), up = box.half_sides().along(map.axes[1]);
  const double by_density =
      spacing ? 0 : std::sqrt(across) * std::sqrt(up) * std::sqrt(cores_in_a_cell / static_cast<double>(measured));
  double side = 2 * std::max({across / most_columns, up / most_rows, by_density});
  // Then each cell has as many cores, and none of them is on its edge.
  if (spacing) side = *spacing * std::max(std::ceil(side / *spacing), 1.0);
  const double margin = spacing.value_or(0) / 2;
  map.side = std::isnormal(side) ? side : std::max({1.0, across, up});
  map.west = box.low.along(map.axes[0]) - margin;
  map.south = box.low.along(map.axes[1]) - margin;
  map.columns = place_of(box.high.along(map.axes[0]), map.west, map) + 1;
  return map.columns * (place_of(box.high.along(map.axes[1]), map.south, map) + 1);
}

/// `words` are the bins, and then the cells.
void count(const ChangeMap& map, const double* row, std::vector<Index>& words) {
  if (!std::isfinite(row[distance_column])) return;
  const double share = row[distance_column] / map.scale,
               bin = (share / ChangeMap::bin_reach + 1) / 2 * ChangeMap::bin_count;
  ++words[static_cast<Index>(std::clamp(bin, 0.0, ChangeMap::bin_count - 1.0))];
  Index* cell =
      &words.at(ChangeMap::bin_count + cell_words * (place_of(row[map.axes[1]], map.south, map) * map.columns +
                                                     place_of(row[map.axes[0]], map.west, map)));
  ++cell[0];
  if (std::isnan(row[significant_column])) return;
  ++cell[1];
  cell[2] += std::llround(std::clamp(share, -2.0, 2.0) * ChangeMap::steps);
}

}  // namespace

ChangeMap map_change(Job& job, const io::Source& rows, const change::Tally& tally, bool is_cliff,
                     std::optional<double> spacing) {
  ChangeMap map{.bins = std::vector<Index>(ChangeMap::bin_count)};
  if (tally.measured == 0) return map;
  const std::vector<double> ends = quantiles_of_column(
      job, rows, tally.significant > 0 ? significant_column : distance_column, {plotted_tail, 1 - plotted_tail});
  map.scale = rounded_up(std::max(std::abs(ends[0]), std::abs(ends[1])));
  const Cloud<double> cloud{rows, {.columns = map_width}};
  const tree::Box<double> box = Survey(job, cloud, cloud.count(), 1).box();
  if (is_cliff) map.axes = {box.half_sides().x >= box.half_sides().y ? 0 : 1, 2};
  const Index cells = lay_out(map, box, tally.measured, is_cliff ? std::nullopt : spacing);

  auto words = Buffer<Index>::zeros(job.device(), ChangeMap::bin_count + cells * cell_words);
  Pass pass{.name = "mapping",
            .rows = cloud.count(),
            .inputs = {{&rows, by_rows(map_width)}},
            .folds = {{words, comm::Reduction::sum}}};
  pass.compute = [&](const Tile& tile) {
    const std::vector<double> values = job.device().fetch(tile.input<double>(0), tile.rows.size() * map_width);
    std::vector<Index> counts = words.download();
    for (std::size_t first = 0; first < values.size(); first += map_width) count(map, &values[first], counts);
    job.device().upload(words.data(), counts.data(), words.bytes());
  };
  job.run(pass);

  const std::vector<Index> counts = words.download();
  std::copy_n(counts.begin(), ChangeMap::bin_count, map.bins.begin());
  for (auto cell = counts.begin() + ChangeMap::bin_count; cell != counts.end(); cell += cell_words) {
    map.cells.push_back({cell[0], cell[1], cell[2]});
  }
  return map;
}

}  // namespace rankfold::algorithms
