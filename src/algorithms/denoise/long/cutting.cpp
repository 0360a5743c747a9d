#include "algorithms/denoise/long/cutting.hpp"

#include "algorithms/denoise/long/sure.hpp"
#include "kernels/denoise/swt/stationary.hpp"

namespace rankfold::algorithms {
namespace {

/// A stage has this many levels if blocks can be long, and takes more memory than it would like for the second number.
constexpr int most_stage_levels = 6;
constexpr int wanted_stage_levels = 3;
/// For the stationary transform, whose halos are wide.
constexpr Index wanted_block_over_halos = 8;
/// Fewer columns at a time allow longer blocks, but shorter runs of a file cost more than those save.
constexpr Index least_run_bytes = kibibyte;
/// Tiles on their way in and out, a window's bands, and room to spare for counts and for spill arrays.
constexpr Index values_per_sample = 32;
constexpr double least_scratch_share = 0.2;
constexpr double greatest_scratch_share = 0.8;
constexpr Index gpu_block_bytes = 64 * mebibyte;
constexpr Index cpu_block_bytes_per_thread = mebibyte;
constexpr Index most_counted_bins = 4 * mebibyte;
/// With fewer, a median's bin holds more than its shortlist can.
constexpr Index wanted_bins_per_signal = 2048;
/// Halos are worth holding if blocks can be this many times as long, in groups of columns this wide.
constexpr Index least_block_over_halos = 3;
constexpr Index narrowest_run_bytes = least_run_bytes / 4;

Index reach_of(const denoise::Recipe& recipe) {
  return recipe.stationary ? denoise::reach_of(recipe.wavelet.taps(), recipe.levels) : 0;
}

/// The values that a block of all its signals can have.
Index fitting_values(const Job& job, const DenoiseWork& work, Index reach) {
  return job.free_memory() / (values_per_sample * size_of(work.working())) / (reach > 0 ? 2 : 1);
}

denoise::Recipe staged_recipe(const DenoiseWork& work) {
  // SURE's cutoffs come from whole signals, so only the noise is left to find.
  if (work.sorts_bands()) return {work.recipe.wavelet, work.samples(), 1, work.recipe.boundary};
  return work.recipe.stationary ? denoise::surveyed(work.recipe) : work.recipe;
}

}  // namespace

bool halos_fit(const Job& job, const DenoiseWork& work) {
  const Index reach = reach_of(work.recipe);
  if (Stage::least_block(1, reach) == Stage::least_block(1, 0)) return true;
  const Index columns = std::min(work.width, narrowest_run_bytes / size_of(work.working()));
  return Stage::least_block(1, least_block_over_halos * reach) * columns <= fitting_values(job, work, reach);
}

Cutting::Cutting(Job& job, const DenoiseWork& work, bool in_strides, ScratchNeeds scratch)
    : recipe(staged_recipe(work)) {
  const Index value_bytes = size_of(work.working());
  const Index reach = in_strides ? 0 : reach_of(work.recipe);
  const Index fitting = fitting_values(job, work, reach);
  const Index block_bytes =
      job.device().is_gpu() ? gpu_block_bytes : cpu_block_bytes_per_thread * job.device().threads();
  const Index wanted_block = Stage::least_block(wanted_stage_levels, reach * wanted_block_over_halos);
  const Index narrowest =
      std::min(least_run_bytes / value_bytes, fitting / Stage::least_block(1, least_block_over_halos * reach));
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
  Index leasts = std::max<Index>(preferred / width / least, 1);
  // Every rank gets as many blocks.
  const Index all_leasts = ceil_div(work.samples(), least);
  if (job.ranks() > 1) leasts = ceil_div(all_leasts, round_up(ceil_div(all_leasts, leasts), job.ranks()));
  const Index block = job.plan(leasts * least);
  stages = Stage::all(recipe, levels, block, 0);
  // Later stages are short, and would be left to a few ranks. Checkpoints know only one length of block.
  if (job.ranks() > 1 && job.scratch().fits_in_memory({})) {
    for (Stage& stage : stages) {
      if (stage.done > 0 && stage.halo > 0)
        stage.block = std::min(stage.block, round_up(ceil_div(stage.length, job.ranks()), least));
    }
  }
  output_stage = Stage::all(recipe, levels, block, reach).front();
  most_bins = job.plan(std::min(std::max(most_counted_bins, wanted_bins_per_signal * width), fitting / levels));
  if (in_strides) {
    const Index run = least_run_bytes / value_bytes;
    const Index wanted = std::max(block_bytes / value_bytes,
                                  StrideCutting::wanted_rows(recipe, most_stage_levels) * std::max(run, width));
    const Index values = job.plan(std::min({fitting, wanted, ceil_div(work.samples(), job.ranks()) * width}));
    // With no share of memory, it is a folder.
    strides = {values, run, job.scratch().place({1, 0, scratch.folder, scratch.outputs})};
  }

  // Each stage's approximation is kept before and after, and shortlists are no larger.
  const auto share_of = [&](Index samples) { return samples * width * value_bytes / job.ranks(); };
  scratch.bytes = share_of(4 * (work.samples() >> levels));
  const Index tile_values = std::max(output_stage.block * width, strides ? strides->tile_values : 0);
  const double tiles_share = static_cast<double>(tile_values) / static_cast<double>(fitting + 1);
  scratch.memory_share = std::max(least_scratch_share, greatest_scratch_share - tiles_share);
  if (work.sorts_bands()) {
    const double sorting_share =
        static_cast<double>(sure_bytes(job.device(), work, 1)) / static_cast<double>(job.free_memory() + 1);
    scratch.memory_share = std::min(scratch.memory_share, greatest_scratch_share - sorting_share);
  }
  place = job.scratch().place(scratch);
  scratch.bytes += share_of(work.samples());
  holds_input = !work.source->memory() && job.scratch().fits_in_memory(scratch);
}

}  // namespace rankfold::algorithms
