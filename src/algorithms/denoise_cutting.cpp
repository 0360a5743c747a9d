#include "algorithms/denoise_cutting.hpp"

#include "kernels/denoise/stationary.hpp"

namespace rankfold::algorithms {
namespace {

/// A stage has this many levels if blocks can be long, and takes more memory than it would like for the second number.
constexpr int most_stage_levels = 6;
constexpr int wanted_stage_levels = 3;
/// Tiles on their way in and out, a window's bands, and room to spare for counts and for scratch arrays.
constexpr Index values_per_sample = 32;
constexpr double scratch_share = 0.2;
constexpr Index gpu_block_bytes = 64 * mebibyte;
constexpr Index cpu_block_bytes_per_thread = mebibyte;
constexpr Index most_counted_bins = 4 * mebibyte;

}  // namespace

Cutting::Cutting(Job& job, const DenoiseWork& work, ScratchNeeds scratch)
    : recipe(work.recipe.stationary ? denoise::surveyed(work.recipe) : work.recipe) {
  const Index value_bytes = size_of(work.working());
  const Index reach = work.recipe.stationary ? denoise::reach_of(recipe.wavelet.taps(), work.recipe.levels) : 0;
  const Index fitting = job.plan(job.free_memory() / (values_per_sample * value_bytes) / (reach > 0 ? 2 : 1));
  const Index block_bytes =
      job.device().is_gpu() ? gpu_block_bytes : cpu_block_bytes_per_thread * job.device().threads();
  width = std::clamp<Index>(fitting / Stage::least_block(1, reach), 1, work.width);
  const Index preferred =
      job.plan(std::min({fitting, block_bytes / value_bytes, ceil_div(work.samples(), job.ranks()) * width}));
  int levels = 1;
  const auto affords = [&](int more) {
    return Stage::least_block(more, reach) * width <= (more <= wanted_stage_levels ? fitting : preferred);
  };
  while (levels < most_stage_levels && affords(levels + 1)) ++levels;
  const Index least = Stage::least_block(levels, reach);
  stages = Stage::all(recipe, levels, std::max<Index>(preferred / width / least, 1) * least, reach);
  most_bins = std::min(most_counted_bins, fitting / levels);
  // Each stage's approximation is kept before and after.
  scratch.bytes = 4 * (work.samples() >> levels) * width * value_bytes / job.ranks();
  scratch.memory_share = scratch_share;
  place = job.scratch().place(scratch);
}

}  // namespace rankfold::algorithms
