#include <bit>

#include "core/gpu/cuda_for_each.cuh"
#include "kernels/denoise/steps/shared_steps.hpp"

namespace rankfold::denoise {
namespace {

constexpr int transposing_threads = 256;
constexpr int tile_bits = 11;
constexpr int widest_tile_bits = 5;

/// A block turns a tile through shared memory. A narrow table has narrow tiles, which are the longer.
template <bool to_rows, class Stored, class Real>
__global__ void __launch_bounds__(transposing_threads)
    transpose_tiles(const Columns table, const Stretch rows, int width_bits) {
  __shared__ Real tile[(1 << tile_bits) + (1 << widest_tile_bits)];
  const int length_bits = tile_bits - width_bits;
  const auto across = static_cast<unsigned>(((table.width - 1) >> width_bits) + 1);
  const auto down = static_cast<unsigned>(((table.length - 1) >> length_bits) + 1);
  const Index slab = blockIdx.x / across / down;
  const Index first_column = Index{blockIdx.x % across} << width_bits;
  const Index first_sample = Index{blockIdx.x / across % down} << length_bits;
  auto* stored =
      reinterpret_cast<Stored*>(table.values) + (slab * table.length + first_sample) * table.pitch + first_column;
  Real* transposed = rows.row<Real>(slab * table.width + first_column) + first_sample;

  // The gap after each signal moments a row of the table over the banks.
  const int pitch = (1 << length_bits) + (1 << (widest_tile_bits - width_bits));
  for (const bool in_table : {to_rows, !to_rows}) {
    const bool loads = in_table == to_rows;
#pragma unroll
    for (int step = 0; step < 1 << tile_bits; step += transposing_threads) {
      const int i = step + threadIdx.x;
      const int column = in_table ? i & ((1 << width_bits) - 1) : i >> length_bits;
      const int t = in_table ? i >> width_bits : i & ((1 << length_bits) - 1);
      if (first_column + column >= table.width || first_sample + t >= table.length) continue;
      Real& held = tile[column * pitch + t];
      if constexpr (to_rows) {
        loads ? held = converted<Real>(stored[t * table.pitch + column]) : transposed[column * rows.pitch + t] = held;
      } else {
        loads ? held = transposed[column * rows.pitch + t] : stored[t * table.pitch + column] = held;
      }
    }
    __syncthreads();
  }
}

template <bool to_rows, class Stored, class Real>
void turn(const Gpu& gpu, const Columns& table, const Stretch& rows) {
  const int width_bits = std::min<int>(std::bit_width<std::uint64_t>(table.width - 1), widest_tile_bits);
  const Index tiles = ceil_div(table.width, 1 << width_bits) * ceil_div(table.length, 1 << (tile_bits - width_bits));
  launch(gpu, "transposing signals", transpose_tiles<to_rows, Stored, Real>, {table.slabs * tiles, transposing_threads},
         table, rows, width_bits);
}

template <class Real>
class GpuSteps final : public SharedSteps<Gpu, Real> {
 public:
  using SharedSteps<Gpu, Real>::SharedSteps;

  void transpose_to_rows(const Columns& from, const Stretch& to) const override {
    visit(from.dtype, [&]<class Stored>(Stored) {
      if constexpr (std::is_same_v<WorkingType<Stored>, Real>) turn<true, Stored, Real>(this->on_, from, to);
    });
  }

  void transpose_to_columns(const Stretch& from, const Columns& to) const override {
    turn<false, Real, Real>(this->on_, to, from);
  }

  void analyse(const Recipe& recipe, const Stretch& signals, const Stretch& approximation,
               const Stretch& detail) const override {
    const FilterPair<Real> filters = Filters<Real>::of(recipe.wavelet).analysis;
    const auto extension = Extension<Index>::of(recipe.boundary, signals.length);
    const int taps = recipe.wavelet.taps();
    const int shift = shift_of(recipe);
    for_each(this->on_, signals.rows, detail.length, [=] __device__(Index row, Index i) {
      Real smooth = 0;
      Real sharp = 0;
      for (int k = 0; k < taps; ++k) {
        const Real sample = signals.row<Real>(row)[extension.sample_at(wrapped(2 * i + k - shift, extension.period))];
        smooth = fma(filters.low[k], sample, smooth);
        sharp = fma(filters.high[k], sample, sharp);
      }
      approximation.row<Real>(row)[i] = smooth;
      detail.row<Real>(row)[i] = sharp;
    });
  }

  void synthesise(const Recipe& recipe, const Stretch& approximation, const Stretch& detail, const Findings& findings,
                  int level, const Stretch& signals) const override {
    const FilterPair<Real> filters = Filters<Real>::of(recipe.wavelet).synthesis;
    const Index length = band_length(recipe, signals.length, 1);
    const int taps = recipe.wavelet.taps();
    const int shift = shift_of(recipe);
    const Thresholding how = recipe.thresholding;
    for_each(this->on_, signals.rows, signals.length, [=] __device__(Index row, Index t) {
      Real sum = 0;
      const auto add_band = [&](const Stretch& band, const Real* filter, Real cutoff) {
        for (int k = (t + shift) % 2; k < taps; k += 2) {
          const Real value = band.row<Real>(row)[wrapped((t + shift - k) / 2, length)];
          sum = fma(filter[k], shrunk(value, cutoff, how.shrink), sum);
        }
      };
      if (approximation.values) add_band(approximation, filters.low, 0);
      if (detail.values)
        add_band(detail, filters.high, how.rule == Rule::none ? 0 : static_cast<Real>(findings.cutoff(row, level)));
      signals.row<Real>(row)[t] = sum;
    });
  }
};

}  // namespace

std::unique_ptr<Steps> make_steps(const Gpu& gpu, DType working) {
  if (working == DType::float32) return std::make_unique<GpuSteps<float>>(gpu);
  return std::make_unique<GpuSteps<double>>(gpu);
}

}  // namespace rankfold::denoise
