#include "plot/plot.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>

namespace rankfold::plot {
namespace {

std::string histogram_svg(const PlotLabels& labels, const std::vector<double>& edges,
                          const std::vector<Index>& counts) {
  return plot::histogram_svg(
      labels, {std::ssize(counts), [&](Index edge) { return edges[edge]; },
               [&](Range bins) { return *std::max_element(counts.begin() + bins.begin, counts.begin() + bins.end); }});
}

TEST(Plot, LabelsStayText) {
  const std::string svg =
      histogram_svg({"<b>&\x01\xff", "value", "count"}, std::vector{0.0, 1.0}, std::vector<Index>{3});
  EXPECT_NE(svg.find(">&lt;b&gt;&amp; </text>"), std::string::npos);
}

TEST(Plot, ExtremeRangesGiveFiniteCoordinatesAndDistinctTicks) {
  for (const std::vector<double>& values : std::vector<std::vector<double>>{
           {}, {7}, {NAN, HUGE_VAL}, {-1.7e308, 1.7e308}, {0, 5e-324}, {1, std::nextafter(1.0, 2.0)}}) {
    const std::string svg = lines_svg({}, std::vector<Series>{{"a", values}});
    EXPECT_TRUE(svg.find("nan") == std::string::npos && svg.find("inf") == std::string::npos) << svg;
  }
  const std::string svg = histogram_svg({}, std::vector{5000000.01, 5000000.02}, std::vector<Index>{1});
  EXPECT_NE(svg.find(">5000000.012<"), std::string::npos);
}

TEST(Plot, LongDataKeepsItsPeaksInASmallFile) {
  std::vector<double> values(1'000'000);
  values[123'457] = 8;
  const std::string svg = lines_svg({}, std::vector<Series>{{"a", values}});
  EXPECT_LT(svg.size(), 50'000U);
  EXPECT_NE(svg.find(" 64.0L"), std::string::npos);  // the top of the axes
}

}  // namespace
}  // namespace rankfold::plot
