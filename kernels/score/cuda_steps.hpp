#pragma once

// The steps that the GPU scorer is made of. All pointers are to device memory, and no count is zero.

#include "kernels/score/bound.hpp"
#include "kernels/score/score.hpp"
#include "kernels/topk/cuda_prefilter.hpp"

namespace rankfold::score {

/// Items in the layout, with a weight for each chunk.
struct Packed {
  const std::int8_t* values = nullptr;
  /// The kernels that go pair by pair take null for the gallery's default weights.
  const double* weights = nullptr;
  Index count = 0;
};

// cuda_pack.cu. These wait for the GPU if the items could be bad, using one word at `fault`.

void pack_values(const Gpu& gpu, const Layout& layout, const Items& items, std::int8_t* values, Index* fault);
void pack_weights(const Gpu& gpu, const Layout& layout, const Items& items, const std::int8_t* values, double* weights,
                  Index* fault);

// cuda_tiles.cu. Here and below, scores go to a table with a row of `pitch` for each probe.

/// The pairs that one thread block scores.
inline constexpr int panel_probes = 128;
inline constexpr int panel_gallery_rows = 72;

/// One chunk group of consecutive items, as it will lie in shared memory, so that one bulk copy takes it there.
template <int row_count>
struct alignas(16) Panel {
  static constexpr int rows = row_count;

  std::int8_t values[group_chunks][rows][chunk_dims];
  double weights[group_chunks][rows];

  static Index count_for(const Layout& layout, Index items) {
    return ceil_div(items, rows) * (layout.item_chunks() / group_chunks);
  }
};

using ProbePanel = Panel<panel_probes>;

struct GalleryPanel : Panel<panel_gallery_rows> {
  /// For each even row, what takes the bias off a weighted dot product.
  double unbiasing[group_chunks][rows / 2];
};

struct Panels {
  const ProbePanel* probes;
  Index probe_count;
  const GalleryPanel* gallery;
  Index rows;
};

void arrange(const Gpu& gpu, const Layout& layout, Packed probes, ProbePanel* panels);
void arrange(const Gpu& gpu, const Layout& layout, Packed gallery, GalleryPanel* panels);
void score_panels(const Gpu& gpu, const Layout& layout, const Panels& panels, double* scores, Index pitch);

// cuda_pairs.cu

void score_few(const Gpu& gpu, const Layout& layout, Packed probes, Packed gallery, double* scores, Index pitch);

/// The pairs that the bound could not rule out.
struct Survivors {
  topk::Survivors table;
  /// Every survivor's place in the table.
  Index* places;
  /// The length of `places`.
  Index count;
  unsigned long long* found;
};

/// Writes each survivor's score at its place.
void score_survivors(const Gpu& gpu, const Layout& layout, Packed probes, Packed gallery, const Survivors& survivors,
                     double* scores);

// cuda_bound.cu

/// A chunk's part in the vectors `u`: its own component, and the inverse length of the components from it on.
struct alignas(16) Direction {
  double component;
  double inverse_norm;
};

void find_directions(const Gpu& gpu, const Layout& layout, Bands bands, Packed probes, Direction* directions);
/// To float16 codes.
void rescale(const Gpu& gpu, const Layout& layout, Bands bands, Packed items, const Direction* directions,
             const topk::QuantisedCodes& into);
/// Waits for the GPU, and returns how many pairs survive. If that is above `survivors.count`, they are not all listed.
Index find_survivors(const Gpu& gpu, const topk::QuantisedCodes& probes, const topk::QuantisedCodes& gallery,
                     double min_score, Lists lists, const Survivors& survivors);

}  // namespace rankfold::score
