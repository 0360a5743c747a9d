#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "kernels/denoise/thresholds/cpu_statistics.hpp"

namespace rankfold::denoise {
namespace {

template <class Real>
double sorted_sigma(const std::vector<Real>& band, Real negligible) {
  std::vector<Real> sizes;
  for (const Real detail : band) {
    if (std::fabs(detail) > negligible) sizes.push_back(std::fabs(detail));
  }
  if (sizes.empty()) return 0;
  std::ranges::sort(sizes);
  return (double{sizes[(sizes.size() - 1) / 2]} + sizes[sizes.size() / 2]) / 2 / 0.6744897501960817;
}

template <class Real>
void expect_sorted_sigmas() {
  std::mt19937 random(1);
  const auto counted = KeyRange<Real>::above_rounding(16, 1);
  const auto negligible = bits_as<Real>(counted.first - 1);
  for (const int length : {1, 2, 3, 256, 257, 288, 1001, 70'000}) {
    // From all equal, through a few values with wide gaps, to all different.
    for (const unsigned kinds : {1U, 2U, 3U, 50U, 1U << 20}) {
      for (const Real least : {Real{0}, negligible, Real{1}}) {
        for (const Real width : {Real{4}, Real{0x1p-12}}) {
          std::vector<Real> band(length);
          for (Real& detail : band) {
            detail = (least + width * static_cast<Real>(random() % kinds) / kinds) * (random() % 2 ? 1 : -1);
          }
          std::vector<Real> spare(length);
          std::vector<Bin> bins(length);
          EXPECT_EQ(Statistics<Real>::sigma(band, counted, spare.data(), bins.data()), sorted_sigma(band, negligible))
              << length << " values of " << kinds << " kinds, from " << least << " over " << width;
        }
      }
    }
  }
}

TEST(CpuStatistics, SigmaIsThatOfTheSortedSizes) {
  expect_sorted_sigmas<float>();
  expect_sorted_sigmas<double>();
}

}  // namespace
}  // namespace rankfold::denoise
