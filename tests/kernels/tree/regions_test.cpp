#include "kernels/tree/regions.hpp"

#include <algorithm>
#include <random>

#include "support/devices.hpp"

namespace rankfold::tree {
namespace {

constexpr int region_count = 13;
constexpr Index first_index = 1'000'000'007'000;

class RegionSort : public test::OnEachDevice {};
RANKFOLD_ON_EACH_DEVICE(RegionSort);

/// A lattice, so that many points lie on the cuts, with a third of them in one spot and a few not finite.
std::vector<Vector<float>> crowded_lattice() {
  std::mt19937 engine(1);
  const auto site = [&] { return static_cast<float>(engine() % 40); };
  std::vector<Vector<float>> points(9001);
  for (Vector<float>& point : points)
    point = engine() % 3 == 0 ? Vector<float>{7, 7, 7} : Vector<float>{site(), site(), site()};
  for (std::size_t i = 0; i < points.size(); i += 500) points[i].y = infinity<float>;
  return points;
}

TEST_P(RegionSort, GivesEachRegionItsOwnRowsAndItsHaloInOrder) {
  const std::vector<Vector<float>> points = crowded_lattice();
  std::vector<Sample<float>> samples;
  for (Index row = 1; row < std::ssize(points); row += 2) samples.push_back({points[row], first_index + row});
  const Buffer<Vector<float>> values(device(), points);
  const Rows<float> rows{values.data(), DType::float32, values.size()};

  for (const Halo halo : {Halo{}, Halo{.share = 0.25}, Halo{.distance = 2}}) {
    const RegionMap<float> map = map_regions(samples, region_count, halo, 2);
    const Regions<float> on_host{map.cuts.data(), nullptr, region_count};
    std::vector<Index> expected, counts;
    for (int region = 0; region < region_count; ++region) {
      Index own = 0;
      const Index start = std::ssize(expected);
      for (Index row = 0; row < rows.count; ++row) {
        const bool at_home = points[row].finite() && on_host.home_of(points[row], first_index + row).region == region;
        own += at_home;
        if (at_home || map.covers[region].surrounds(points[row])) expected.push_back(first_index + row);
      }
      counts.push_back(std::ssize(expected) - start);
      EXPECT_LT(std::abs(own - rows.count / region_count), 100);
    }

    const Buffer<Cut<float>> cuts(device(), map.cuts);
    const Buffer<Box<float>> covers(device(), map.covers);
    const Regions<float> regions{cuts.data(), covers.data(), region_count};
    const Index places = std::ssize(expected);
    auto total = Buffer<Index>::zeros(device(), 1);
    Buffer<float> sorted(device(), 3 * places);
    Buffer<Index> indices(device(), places), sizes(device(), region_count);
    Buffer<Extent> extents(device(), std::vector(region_count, Extent::empty()));
    dispatch(device(), [&](const auto& on) {
      count_places(on, regions, rows, first_index, total.data());
      Buffer<std::byte> work(on, sort_run_bytes(on, places));
      sort_run(on, regions, {rows, first_index, sorted.data(), indices.data(), sizes.data(), extents.data()}, places,
               Scratch(work));
      on.synchronize();
    });
    EXPECT_EQ(total.download().front(), places);
    EXPECT_EQ(sizes.download(), counts);
    EXPECT_EQ(indices.download(), expected);
    EXPECT_EQ(sorted.download().back(), points[expected.back() - first_index].z);
    EXPECT_EQ(extents.download().front().least_index(), expected.front());
  }
}

}  // namespace
}  // namespace rankfold::tree
