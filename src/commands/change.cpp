#include "algorithms/points/change/change.hpp"

#include <algorithm>
#include <cmath>

#include "commands/option_table.hpp"
#include "plot/plot.hpp"

namespace rankfold::commands {
namespace {

using algorithms::Changed, algorithms::ChangeMap;

// From loss to gain. Red and blue can be told apart with any colour vision.
constexpr std::array diverging{"#a50026", "#d7402b", "#f4874f", "#fdc57c", "#fff6c2",
                               "#bfe2ee", "#80b7d8", "#4a7bb7", "#313695"};
constexpr int levels_each_way = diverging.size() / 2;

void summarise(Summary& summary, const Changed& result) {
  summary.set("cores", result.cores);
  summary.set("measured", result.measured);
  summary.set("significant", result.significant);
  summary.set("mean", result.mean);
  summary.set("median", result.median);
  summary.say("{} to {}: {} cores, {} measured, {} significant", result.before_name, result.after_name, result.cores,
              result.measured, result.significant);
  summary.say("  mean {:.7g}, median {:.7g}", result.mean, result.median);
  if (!result.volume) return;
  const auto [gain, loss, net, net_all, area] = *result.volume;
  for (const auto& [key, value] :
       {std::pair("gain", gain), {"loss", loss}, {"net", net}, {"net_all", net_all}, {"area", area}})
    summary.set(fmt::format("volume/{}", key), value);
  summary.say("  significant volume: gain {:.7g}, loss {:.7g}, net {:.7g}", gain, loss, net);
  summary.say("  all cells: net {:.7g}, on an area of {:.7g}", net_all, area);
}

/// A cell is grey unless at least half of its cores are significant.
plot::CellMap coloured(const ChangeMap& map) {
  plot::CellMap cells{map.west, map.south, map.side, map.columns};
  for (int level = -levels_each_way; level <= levels_each_way; ++level) {
    const std::string name = level % 2 == 0 ? fmt::format("{:+.3g}", map.scale * level / levels_each_way) : "";
    cells.palette.push_back({diverging[level + levels_each_way], level == 0 ? "0" : name});
  }
  const int grey = static_cast<int>(cells.palette.size());
  cells.palette.push_back({"#b0b7bf", "not significant"});
  cells.palette.push_back({"#1a1a1a"});
  for (const ChangeMap::Cell& cell : map.cells) {
    const double share =
        static_cast<double>(cell.sum) / ChangeMap::steps / static_cast<double>(std::max<Index>(cell.significant, 1));
    const int level =
        std::abs(share) > 1 ? grey + 1 : static_cast<int>(std::lround(share * levels_each_way)) + levels_each_way;
    cells.colours.push_back(cell.cores == 0 ? plot::CellMap::blank : 2 * cell.significant < cell.cores ? grey : level);
    if (cells.colours.back() == grey + 1) cells.palette.back().name = "beyond";
  }
  return cells;
}

std::string plot_svg(const Changed& result) {
  const ChangeMap& map = result.map;
  const double reach = map.scale * ChangeMap::bin_reach;
  const Index* counts = map.bins.data();
  const plot::Bins bins{
      .count = ChangeMap::bin_count,
      .edge = [&](Index edge) { return reach * (2.0 * static_cast<double>(edge) / ChangeMap::bin_count - 1); },
      .tallest = [&](Range some) { return *std::max_element(counts + some.begin, counts + some.end); },
      .log_heights = true};
  constexpr std::array axes{"x", "y", "z"};
  const bool is_clipped = map.bins.front() + map.bins.back() > 0;
  return plot::stacked_svg(std::array{
      plot::cells_svg({result.before_name + " to " + result.after_name, axes[map.axes[0]], axes[map.axes[1]]},
                      coloured(map)),
      plot::histogram_svg(
          {"Change along the normal", is_clipped ? "distance; the outer bars hold all beyond" : "distance", "cores"},
          bins)});
}

using ChangeSettings = Plotted<ChangeOptions>;

void read_towards(Value value, ChangeSettings& options) {
  value.words().size() == 1 ? value >> options.towards_up : value >> options.towards;
}

const OptionTable<ChangeSettings> change_table{
    {&ChangeSettings::out,
     {"output", "FILE", "ten columns for each core; a table or a point file gets the cores too; or a .tif raster"}},
    {&ChangeSettings::normal_radius,
     {"normal-radius", "LIST",
      "fit each normal to BEFORE's points this near, or else AFTER's; of several, the flattest wins"}},
    {&ChangeSettings::radius, {"radius", "R", "the radius of the cylinder around the normal"}},
    {&ChangeSettings::depth,
     {"depth", "H", "how far the cylinder reaches each way: the largest change that can be seen"}},
    {&ChangeSettings::cores, {"cores", "FILE", "the points to measure at; by default, AFTER's"}},
    {&ChangeSettings::spacing,
     {"spacing", "S", "measure at the cells of a grid, by default vertically, and add up their volumes"}},
    {&ChangeSettings::registration_error, {"registration-error", "E", "how far the surveys may be out of line", "0"}},
    {read_towards,
     {.name = "towards",
      .values = "X Y Z",
      .help = "turn the normals to this position, or up; for a cliff it must be given",
      .fallback = "up",
      .or_words = {"up"}}},
    {&ChangeSettings::z_scale,
     {"z-scale", "F", "multiply z by this in all inputs, in place of what LAS files declare"}},
    {read_classes<ChangeSettings>,
     {"classes", "LIST", "keep only these LAS classes of the surveys, such as 2; by default, all but noise"}},
    {&ChangeSettings::plot, {"plot", "FILE.svg", "a map of the change, and its distribution"}},
    {&ChangeSettings::scratch, {"scratch", "DIR", "a folder for what does not fit in memory, which all hosts share"}}};

Task prepare_change(const Arguments& arguments) {
  const ChangeSettings options = change_table.read(arguments);
  algorithms::check(options);
  return [options, after = arguments.operand(0), before = arguments.operand(1)](Job& job, Summary& summary) {
    Document* plot = options.declare_plot(job);
    const Changed result = algorithms::change(job, after, before, options, plot != nullptr);
    summarise(summary, result);
    if (plot) plot->text = plot_svg(result);
  };
}

}  // namespace

Command change_command() {
  return {.name = "change",
          .purpose = "What moved between two surveys, along the local normal, and whether it is more than noise (M3C2)",
          .operands = {"AFTER", "BEFORE"},
          .options = change_table.options(),
          .example =
              "rankfold change after.laz before.laz --classes 2 --normal-radius 3 --radius 1 --depth 4 -o change.laz",
          .prepare = prepare_change};
}

}  // namespace rankfold::commands
