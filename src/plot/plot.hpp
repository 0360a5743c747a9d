#pragma once

// Charts as SVG text. Their size on disk is bounded, however much data they show.

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "core/index.hpp"

namespace rankfold::plot {

/// Any text is safe here: markup in it is shown, not obeyed.
struct PlotLabels {
  std::string title;
  std::string x_axis;
  std::string y_axis;
};

/// Bins that are asked for as they are needed, since there may be millions. Bin i spans edge(i) to edge(i + 1), which
/// are finite and increasing.
struct Bins {
  Index count = 0;
  std::function<double(Index)> edge;
  /// The height that is farthest from zero, which is finite.
  std::function<double(Range bins)> tallest;
  /// Logarithmic axes. The first needs positive edges, and the second shows only positive heights.
  bool log_edges = false;
  bool log_heights = false;
};

/// Where several bins share a pixel, the tallest shows.
std::string histogram_svg(const PlotLabels& labels, const Bins& bins);

struct Series {
  std::string name;  ///< for the legend
  std::span<const double> values;
};

/// Sample i lies at x = x_first + i * x_step, and later series are drawn over earlier ones. A long series
/// keeps its peaks; a value that is not finite leaves a gap.
std::string lines_svg(const PlotLabels& labels, std::span<const Series> series, double x_step = 1, double x_first = 0);

/// Square cells, row by row from the south-west.
struct CellMap {
  struct Colour {
    std::string code;
    std::string name;  ///< for the legend, if it is to be there
  };
  static constexpr int blank = -1;

  double west = 0, south = 0, side = 1;
  Index columns = 1;
  std::vector<Colour> palette;
  /// Each cell's place in the palette.
  std::vector<int> colours;
};

/// Both axes have the same scale.
std::string cells_svg(const PlotLabels& labels, const CellMap& map);

/// Cells between any edges, which are finite and increasing. The map's own corner and side are not used.
std::string grid_svg(const PlotLabels& labels, const CellMap& map, std::span<const double> x_edges,
                     std::span<const double> y_edges, bool log_x);

/// With the units in brackets, if there are any.
std::string with_units(const std::string& label, const std::string& units);

/// Charts one above another, on one page.
std::string stacked_svg(std::span<const std::string> charts);

}  // namespace rankfold::plot
