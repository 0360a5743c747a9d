#include "algorithms/denoise_cutting.hpp"

#include "kernels/denoise/stationary.hpp"

namespace rankfold::algorithms {
namespace {

/// A stage has this many levels if blocks can be long, and takes more memory than it would like for the second number.
constexpr int most_stage_levels = 6;
constexpr int wanted_stage_levels = 3;
/// For the stationary transform, whose margins are wide.
constexpr Index wanted_block_over_margins = 8;
/// Fewer columns at a time allow longer blocks, but shorter runs of a file cost more than those save.
constexpr Index least_run_bytes = kibibyte;
/// Tiles on their way in and out, a window's bands, and room to spare for counts and for scratch arrays.
constexpr Index values_per_sample = 32;
constexpr double least_scratch_share = 0.2;
constexpr double greatest_scratch_share = 0.8;
constexpr Index gpu_block_bytes = 64 * mebibyte;
constexpr Index cpu_block_bytes_per_thread = mebibyte;
constexpr Index most_counted_bins = 4 * mebibyte;
/// With fewer, a median's bin holds more than its shortlist can.
constexpr Index wanted_bins_per_signal = 2048;

}  // namespace

Cutting::Cutting(Job& job, const DenoiseWork& work, ScratchNeeds scratch)
    : recipe(work.recipe.stationary ? denoise::surveyed(work.recipe) : work.recipe) {
  const Index value_bytes = size_of(work.working());
  const Index reach = work.recipe.stationary ? denoise::reach_of(recipe.wavelet.taps(), work.recipe.levels) : 0;
  const Index fitting = job.free_memory() / (values_per_sample * value_bytes) / (reach > 0 ? 2 : 1);
  const Index block_bytes =
      job.device().is_gpu() ? gpu_block_bytes : cpu_block_bytes_per_thread * job.device().threads();
  const Index wanted_block = Stage::least_block(wanted_stage_levels, reach * wanted_block_over_margins);
  const Index narrowest = std::min(least_run_bytes / value_bytes, fitting / Stage::least_block(1, reach));
  width = job.plan(std::clamp<Index>(std::max(fitting / wanted_block, narrowest), 1, work.width));
  const Index preferred = std::min({fitting, std::max(block_bytes / value_bytes, wanted_block * width),
                                    ceil_div(work.samples(), job.ranks()) * width});
  int levels = 1;
  const auto affords = [&](int more) {
    return Stage::least_block(more, reach) * width <= (more <= wanted_stage_levels ? fitting : preferred);
  };
  while (levels < most_stage_levels && affords(levels + 1)) ++levels;
  levels = static_cast<int>(job.plan(levels));
  const Index least = Stage::least_block(levels, reach);
  const Index block = job.plan(std::max<Index>(preferred / width / least, 1) * least);
  // Gaps are bridged to neighbours that are known for one set of windows.
  stages = Stage::all(recipe, levels, block, work.bridges ? reach : 0);
  output_stage = Stage::all(recipe, levels, block, reach).front();
  most_bins = job.plan(std::min(std::max(most_counted_bins, wanted_bins_per_signal * width), fitting / levels));

  // Each stage's approximation is kept before and after, and shortlists are no larger.
  const auto share_of = [&](Index samples) { return samples * width * value_bytes / job.ranks(); };
  scratch.bytes = share_of(4 * (work.samples() >> levels));
  const double tiles_share = static_cast<double>(output_stage.block * width) / static_cast<double>(fitting + 1);
  scratch.memory_share = std::max(least_scratch_share, greatest_scratch_share - tiles_share);
  place = job.scratch().place(scratch);
  scratch.bytes += share_of(work.samples());
  holds_input = !work.source->memory() && job.scratch().fits_in_memory(scratch);
}

}  // namespace rankfold::algorithms
