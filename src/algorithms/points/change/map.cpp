#include "algorithms/points/change/map.hpp"

#include <algorithm>
#include <cmath>

#include "algorithms/points/spatial/regions.hpp"
#include "kernels/change/steps.hpp"

namespace rankfold::algorithms {
namespace {

// Cells are then a few pixels wide, and few of them are empty by chance.
constexpr double most_columns = 240, most_rows = 120;
constexpr double cores_in_a_cell = 4;
constexpr Index cell_words = sizeof(ChangeMap::Cell) / sizeof(Index);
constexpr int width = change::Report::map_columns;

/// The least of 1, 2 or 5 times a power of ten that is no less.
double rounded_up(double size) {
  if (!std::isnormal(size)) return 1;
  double power = 1;
  while (power > size) power /= 10;
  while (power * 10 <= size) power *= 10;
  return power * (size <= power ? 1 : size <= 2 * power ? 2 : size <= 5 * power ? 5 : 10);
}

/// Returns the number of cells.
Index lay_out(ChangeMap& map, const tree::Box<double>& box, Index measured) {
  const change::Vector halves = box.half_sides();
  const double by_density =
      std::sqrt(halves.x) * std::sqrt(halves.y) * std::sqrt(cores_in_a_cell / static_cast<double>(measured));
  const double side = 2 * std::max({halves.x / most_columns, halves.y / most_rows, by_density});
  map.side = std::isnormal(side) ? side : std::max({1.0, halves.x, halves.y});
  map.west = box.low.x;
  map.south = box.low.y;
  map.columns = static_cast<Index>(halves.x / map.side * 2) + 1;
  return map.columns * (static_cast<Index>(halves.y / map.side * 2) + 1);
}

/// `words` are the bins, and then the cells.
void count(const ChangeMap& map, const double* row, std::vector<Index>& words) {
  if (!std::isfinite(row[2])) return;
  const double bin = (row[2] / (map.scale * ChangeMap::bin_reach) + 1) / 2 * ChangeMap::bin_count;
  if (bin >= 0 && bin < ChangeMap::bin_count) ++words[static_cast<Index>(bin)];
  const auto place = [&](double at, double first) { return static_cast<Index>((at / 2 - first / 2) / map.side * 2); };
  Index* cell =
      &words.at(ChangeMap::bin_count + cell_words * (place(row[1], map.south) * map.columns + place(row[0], map.west)));
  ++cell[0];
  if (row[3] == 0) return;
  ++cell[1];
  cell[2] += std::llround(std::clamp(row[2] / map.scale, -1.0, 1.0) * ChangeMap::steps);
}

}  // namespace

ChangeMap map_change(Job& job, const io::Source& rows, Index measured, double size) {
  ChangeMap map{.scale = rounded_up(size), .bins = std::vector<Index>(ChangeMap::bin_count)};
  if (measured == 0) return map;
  // With its distance for z, only a core that was measured is a finite point.
  const Cloud<double> cloud{rows, {.columns = width}};
  const Index cells = lay_out(map, Survey(job, cloud, cloud.count(), 1).extents.front().box<double>(), measured);

  auto words = Buffer<Index>::zeros(job.device(), ChangeMap::bin_count + cells * cell_words);
  Pass pass{.name = "mapping",
            .rows = cloud.count(),
            .inputs = {{&rows, by_rows(width)}},
            .folds = {{words, comm::Reduction::sum}}};
  pass.compute = [&](const Tile& tile) {
    const std::vector<double> values = job.device().fetch(tile.input<double>(0), tile.rows.size() * width);
    std::vector<Index> counts = words.download();
    for (std::size_t first = 0; first < values.size(); first += width) count(map, &values[first], counts);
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
