#include "plot/plot.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <string_view>

#include "io/lines/cells.hpp"

namespace rankfold::plot {
namespace {

// The page, in pixels.
constexpr int page_width = 860;
constexpr int page_height = 480;
constexpr int top = 64;
constexpr int bottom = page_height - 60;
constexpr int right = page_width - 44;
constexpr int digit_width = 8;
constexpr int most_ticks = 9;
constexpr std::size_t most_columns = 1500;  // two to a pixel
constexpr Index most_outlined_bars = 100;
constexpr std::size_t full_size_title_length = 84;

// The first of several series is the backdrop; all can be told apart with any colour vision.
constexpr std::array colours{"#0b62a4", "#e69f00", "#009e73", "#cc79a7"};
constexpr const char* backdrop_colour = "#b0b7bf";

// Wide enough that no span of float64 values overflows or underflows.
using Wide = long double;

std::string escaped(const std::string& text) {
  std::string safe;
  for (const char c : io::printable(text)) {
    safe += c == '&' ? "&amp;" : c == '<' ? "&lt;" : c == '>' ? "&gt;" : std::string(1, c);
  }
  return safe;
}

/// A range of values, with ticks at 1, 2 or 5 times a power of ten.
class Axis {
 public:
  Axis(Wide low, Wide high, int ticks, Wide least_step = 0) : low_(low), high_(high) {
    if (!(low_ < high_)) {
      const Wide room = low_ == 0 ? 1 : std::abs(low_) / 10;
      low_ -= room;
      high_ += room;
    }
    const Wide rough = std::max((high_ - low_) / ticks, least_step);
    const Wide power = std::pow(Wide{10}, std::floor(std::log10(rough)));
    const Wide digit = rough / power;
    step_ = power * (digit <= 1 ? 1 : digit <= 2 ? 2 : digit <= 5 ? 5 : 10);
  }

  /// For positive values. Over less than two decades the ticks stay evenly spaced in value.
  Axis& make_logarithmic() {
    logarithmic_ = true;
    const Wide decades = std::log10(high_ / low_);
    if (decades > 2 - slack) decades_per_tick_ = std::ceil(decades / most_ticks);
    return *this;
  }

  Axis& widen_to_ticks() {
    low_ = std::floor(low_ / step_) * step_;
    high_ = std::ceil(high_ / step_) * step_;
    return *this;
  }

  double share(Wide value) const {
    if (logarithmic_) return static_cast<double>(std::log(value / low_) / std::log(high_ / low_));
    return static_cast<double>((value - low_) / (high_ - low_));
  }

  std::vector<Wide> ticks() const {
    if (decades_per_tick_ == 0) return multiples(low_, high_, step_);
    std::vector<Wide> values = multiples(std::log10(low_), std::log10(high_), decades_per_tick_);
    for (Wide& value : values) value = std::pow(Wide{10}, value);
    return values;
  }

  /// Just enough digits to tell neighbouring ticks apart.
  std::string label(Wide tick) const {
    const auto exponent = [](Wide x) { return static_cast<int>(std::floor(std::log10(x) + 1e-9)); };
    const int largest = exponent(std::max(std::abs(low_), std::abs(high_)));
    if (tick == 0) return "0";
    if (decades_per_tick_ > 0) return fmt::format("{:g}", tick);
    if (largest >= -4 && largest < 8) {
      return fmt::format("{:.{}f}", tick, std::max(0, -exponent(step_)));
    }
    return fmt::format("{:.{}e}", tick, std::max(0, largest - exponent(step_)));
  }

  int label_width() const {
    std::size_t longest = 1;
    for (const Wide tick : ticks()) longest = std::max(longest, label(tick).size());
    return static_cast<int>(longest) * digit_width;
  }

 private:
  static constexpr Wide slack = 1e-6;  // keeps a tick that rounding puts just outside

  static std::vector<Wide> multiples(Wide low, Wide high, Wide step) {
    std::vector<Wide> values;
    const Wide first = std::ceil(low / step - slack);
    for (int i = 0; i <= 2 * most_ticks && first + i <= high / step + slack; ++i) values.push_back((first + i) * step);
    return values;
  }

  bool logarithmic_ = false;
  Wide decades_per_tick_ = 0;
  Wide low_;
  Wide high_;
  Wide step_;
};

/// As many ticks as their labels leave room for.
Axis horizontal_axis(Wide low, Wide high, Wide least_step = 0) {
  constexpr int room = page_width - 200;
  const int width = Axis(low, high, most_ticks, least_step).label_width() + 2 * digit_width;
  return {low, high, std::clamp(room / width, 3, most_ticks), least_step};
}

/// A page with its title, axes and grid, which takes marks in the data's own units.
class Chart {
 public:
  Chart(const PlotLabels& labels, const Axis& x, const Axis& y)
      : x_(x),
        y_(y),
        left_(std::max(48 + y.label_width(), x.label_width() / 2)),
        right_(std::min(right, page_width - x.label_width() / 2)) {
    svg_ = fmt::format(R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" )"
                       R"(font-family="Helvetica, Arial, sans-serif" font-size="13" fill="#222">)"
                       "\n<title>{2}</title>\n"
                       R"(<rect width="{0}" height="{1}" fill="#fff"/>)"
                       "\n",
                       page_width, page_height, escaped(labels.title));
    const auto length = std::max(labels.title.size(), full_size_title_length);
    text(left_, 28, "start", labels.title,
         fmt::format(R"( font-size="{}" font-weight="bold")",
                     std::max<std::size_t>(16 * full_size_title_length / length, 8)));
    text((left_ + right_) / 2.0, page_height - 14, "middle", labels.x_axis);
    text(-(top + bottom) / 2.0, 22, "middle", labels.y_axis, R"svg( transform="rotate(-90)")svg");
    draw_ticks();
  }

  std::string point(char verb, Wide x, Wide y) const {
    return fmt::format("{}{:.1f} {:.1f}", verb, across(x), down(y));
  }

  void path(std::string_view outline, std::string_view fill, std::string_view stroke, double width = 1) {
    svg_ += fmt::format(R"(<path fill="{}" stroke="{}" stroke-width="{}" )"
                        R"(stroke-linejoin="round" stroke-linecap="round" d="{}"/>)"
                        "\n",
                        fill, stroke, width, outline);
  }

  /// The legend is one line between the title and the data, so that it hides neither.
  void add_to_legend(const std::string& name, std::string_view colour) {
    const int x = left_ + legend_width_;
    path(fmt::format("M{} {}h20", x, top - 16), "none", colour, 3);
    text(x + 27, top - 12, "start", name);
    legend_width_ += 46 + static_cast<int>(name.size()) * digit_width;
  }

  int width() const { return right_ - left_; }

  std::string finish() {
    path(fmt::format("M{} {}V{}H{}", left_, top, bottom, right_), "none", "#222");
    return svg_ + "</svg>\n";
  }

 private:
  double across(Wide x) const { return left_ + x_.share(x) * (right_ - left_); }
  double down(Wide y) const { return bottom - y_.share(y) * (bottom - top); }

  void text(double x, double y, std::string_view anchor, const std::string& words, std::string_view style = "") {
    svg_ += fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}"{}>{}</text>)"
                        "\n",
                        x, y, anchor, style, escaped(words));
  }

  void draw_ticks() {
    std::string grid;
    std::string marks;
    for (const Wide tick : x_.ticks()) {
      marks += fmt::format("M{:.1f} {}v5", across(tick), bottom);
      text(across(tick), bottom + 21, "middle", x_.label(tick));
    }
    for (const Wide tick : y_.ticks()) {
      grid += fmt::format("M{} {:.1f}H{}", left_, down(tick), right_);
      marks += fmt::format("M{} {:.1f}h-5", left_, down(tick));
      text(left_ - 9, down(tick) + 4.5, "end", y_.label(tick));
    }
    path(grid, "none", "#e4e7ea");
    path(marks, "none", "#222");
  }

  Axis x_;
  Axis y_;
  int left_;
  int right_;
  int legend_width_ = 0;
  std::string svg_;
};

std::size_t items_per_column(std::size_t items) {
  return std::max<std::size_t>(1, (items + most_columns - 1) / most_columns);
}

/// Joins the least and the greatest value of each column, in the order in which they occur.
std::string trace(const Chart& chart, std::span<const double> values, double x_step, double x_first) {
  std::string outline;
  bool drawing = false;
  const auto draw_to = [&](std::size_t i) {
    outline += chart.point(drawing ? 'L' : 'M', x_first + static_cast<Wide>(i) * x_step, values[i]);
    if (!drawing) outline += "h0";  // a lone sample still shows, as a dot
    drawing = true;
  };
  const std::size_t stride = items_per_column(values.size());
  for (std::size_t first = 0; first < values.size(); first += stride) {
    const std::size_t end = std::min(first + stride, values.size());
    std::size_t least = end;
    std::size_t greatest = end;
    for (std::size_t i = first; i < end; ++i) {
      if (!std::isfinite(values[i])) continue;
      if (least == end || values[i] < values[least]) least = i;
      if (greatest == end || values[i] > values[greatest]) greatest = i;
    }
    if (least == end) {
      drawing = false;
      continue;
    }
    draw_to(std::min(least, greatest));
    if (least != greatest) draw_to(std::max(least, greatest));
  }
  return outline;
}

/// An axis for bars, and where they stand on it.
struct Heights {
  Wide base;
  Axis axis;
};

Heights linear_heights(const std::vector<double>& heights) {
  const auto [least, greatest] = std::ranges::minmax(heights);
  const bool whole = std::ranges::all_of(heights, [](double height) { return height == std::floor(height); });
  return {0, Axis(std::min(least, 0.0), std::max(greatest, whole ? 1.0 : 0.0), most_ticks - 1, whole ? 1 : 0)
                 .widen_to_ticks()};
}

/// The base is below the lowest bar, so that a count of one shows.
Heights logarithmic_heights(std::vector<double> heights) {
  std::erase_if(heights, [](double height) { return height <= 0; });
  if (heights.empty()) heights = {1};
  const auto [least, greatest] = std::ranges::minmax(heights);
  const Wide base = Wide{least} / 2;
  return {base, Axis(base, std::max(base * 100, Wide{greatest} * 2), most_ticks - 1).make_logarithmic()};
}

using EdgeOf = std::function<Wide(Index)>;

std::string painted(Chart chart, const CellMap& map, const EdgeOf& x_of, const EdgeOf& y_of) {
  std::vector<std::string> outlines(map.palette.size());
  for (Index first = 0, end = 1; first < std::ssize(map.colours); first = end++) {
    while (end % map.columns != 0 && map.colours[end] == map.colours[first]) ++end;
    if (map.colours[first] == CellMap::blank) continue;
    const Index row = first / map.columns;
    const Wide from = x_of(first % map.columns), to = x_of(end - row * map.columns);
    outlines[map.colours[first]] += chart.point('M', from, y_of(row)) + chart.point('L', to, y_of(row)) +
                                    chart.point('L', to, y_of(row + 1)) + chart.point('L', from, y_of(row + 1)) + 'Z';
  }
  for (std::size_t i = 0; i < outlines.size(); ++i) {
    const CellMap::Colour& colour = map.palette[i];
    // A thin outline closes the seams between cells.
    if (!outlines[i].empty()) chart.path(outlines[i], colour.code, colour.code, 0.5);
    if (!colour.name.empty()) chart.add_to_legend(colour.name, colour.code);
  }
  return chart.finish();
}

}  // namespace

std::string histogram_svg(const PlotLabels& labels, const Bins& bins) {
  const auto stride = static_cast<Index>(items_per_column(bins.count));
  const auto end_of = [&](Index first) { return std::min(first + stride, bins.count); };
  std::vector<double> heights;
  for (Index first = 0; first < bins.count; first += stride) heights.push_back(bins.tallest({first, end_of(first)}));
  const auto [base, y] = bins.log_heights ? logarithmic_heights(heights) : linear_heights(heights);
  Axis x = horizontal_axis(bins.edge(0), bins.edge(bins.count));
  Chart chart(labels, bins.log_edges ? x.make_logarithmic() : x, y);

  std::string bars;
  for (Index first = 0; first < bins.count; first += stride) {
    const double height = heights[first / stride];
    if (height == 0 || (bins.log_heights && height < 0)) continue;
    bars += chart.point('M', bins.edge(first), base) + chart.point('L', bins.edge(first), height) +
            chart.point('L', bins.edge(end_of(first)), height) + chart.point('L', bins.edge(end_of(first)), base);
  }
  // An outline parts wide bars, and keeps narrow or low ones from vanishing.
  chart.path(bars, colours[0], bins.count <= most_outlined_bars ? "#063a62" : colours[0]);
  return chart.finish();
}

std::string lines_svg(const PlotLabels& labels, std::span<const Series> series, double x_step, double x_first) {
  double low = std::numeric_limits<double>::infinity();
  double high = -low;
  std::size_t longest = 2;
  for (const Series& line : series) {
    longest = std::max(longest, line.values.size());
    for (const double value : line.values) {
      if (!std::isfinite(value)) continue;
      low = std::min(low, value);
      high = std::max(high, value);
    }
  }
  if (low > high) low = high = 0;
  Chart chart(labels, horizontal_axis(x_first, x_first + static_cast<Wide>(longest - 1) * x_step, x_step),
              Axis(low, high, most_ticks - 1).widen_to_ticks());

  const std::size_t backdrops = series.size() > 1 ? 1 : 0;
  for (std::size_t i = 0; i < series.size(); ++i) {
    const char* colour = i < backdrops ? backdrop_colour : colours[(i - backdrops) % colours.size()];
    chart.path(trace(chart, series[i].values, x_step, x_first), "none", colour, 1.2);
    chart.add_to_legend(series[i].name, colour);
  }
  return chart.finish();
}

std::string cells_svg(const PlotLabels& labels, const CellMap& map) {
  const Index rows = ceil_div(std::ssize(map.colours), map.columns);
  const auto x_of = [&](Index column) { return map.west + Wide{map.side} * column; };
  const auto y_of = [&](Index row) { return map.south + Wide{map.side} * row; };
  const auto axes_at = [&](Wide pixel, int pixels_across) {
    const Wide x = (x_of(0) + x_of(map.columns)) / 2, y = (y_of(0) + y_of(rows)) / 2;
    const Wide half_width = pixel * pixels_across / 2, half_height = pixel * (bottom - top) / 2;
    return std::pair(horizontal_axis(x - half_width, x + half_width),
                     Axis(y - half_height, y + half_height, most_ticks - 1));
  };
  // The labels decide the chart's width, and leave at least this.
  constexpr int least_width = page_width - 200;
  const Wide pixel = map.side * std::max(Wide(map.columns) / least_width, Wide(rows) / (bottom - top));
  const auto [first_x, first_y] = axes_at(pixel, least_width);
  const auto [x, y] = axes_at(pixel, Chart(labels, first_x, first_y).width());
  return painted({labels, x, y}, map, x_of, y_of);
}

std::string grid_svg(const PlotLabels& labels, const CellMap& map, std::span<const double> x_edges,
                     std::span<const double> y_edges, bool log_x) {
  Axis x = horizontal_axis(x_edges.front(), x_edges.back());
  return painted(
      {labels, log_x ? x.make_logarithmic() : x, Axis(y_edges.front(), y_edges.back(), most_ticks - 1)}, map,
      [&](Index column) { return x_edges[column]; }, [&](Index row) { return y_edges[row]; });
}

std::string with_units(const std::string& label, const std::string& units) {
  return units.empty() ? label : fmt::format("{} ({})", label, units);
}

std::string stacked_svg(std::span<const std::string> charts) {
  std::string svg =
      fmt::format(R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}">)",
                  page_width, charts.size() * page_height);
  for (std::size_t i = 0; i < charts.size(); ++i) {
    svg += fmt::format("\n<g transform=\"translate(0 {})\">\n{}</g>", i * page_height, charts[i]);
  }
  return svg + "\n</svg>\n";
}

}  // namespace rankfold::plot
