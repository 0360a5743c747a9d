#include "algorithms/denoise/windows/strides.hpp"

#include <bit>

#include "algorithms/denoise/long/continued.hpp"
#include "kernels/denoise/steps/steps.hpp"
#include "kernels/denoise/swt/stationary.hpp"

namespace rankfold::algorithms {
namespace {

using denoise::Stretch;

constexpr Index wanted_rows_over_reach = 6;
/// Runs are shortened to let a stage have this many levels.
constexpr int wanted_stage_levels = 3;
/// Tiles of this size fit in what a job may overdraw.
constexpr Index least_tile_values = 32 * kibibyte;

/// An approximation in scratch space: its samples at some `times`, which go on for ever by `extension`.
struct Approximation {
  std::unique_ptr<SpillArray> array;
  Range times;
  denoise::Extension<Index> extension;
};

/// Some levels, after those that are `done`, and their tiles.
struct StrideStage {
  int done;
  int levels;
  /// The samples of a row that a tile has: a power of two.
  Index run;

  Index stride() const { return Index{1} << done; }
};

/// A tile with its halos, through one stage. Its arrays are flat, so a level's taps are whole rows apart.
class StrideWindow {
 public:
  StrideWindow(const denoise::Steps& steps, const denoise::Recipe& recipe, const StrideStage& stage, DType working,
               Index signals, Index rows, Scratch scratch)
      : steps_(steps), recipe_(recipe), stage_(stage), signals_(signals), rows_(rows) {
    const auto take = [&](Index count) { return Stretch::take(scratch, working, 1, count * row_values()); };
    for (Stretch& approximation : approximations_) approximation = take(rows + 2 * reach(stage.levels));
    for (int j = 1; j <= stage.levels; ++j) details_.push_back(take(rows + reach(j)));
    bytes_ = scratch.used();
  }

  Index bytes() const { return bytes_; }

  /// `finer` has a halo after the rows.
  void descend(const std::byte* finer, std::byte* coarser) const {
    Stretch from = at(finer);
    for (int j = 1; j <= stage_.levels; ++j) {
      const Stretch to = j == stage_.levels ? at(coarser) : approximations_[j % 2];
      steps_.filter_strided(recipe_, step(j), from, {}, part(to, 0, rows_ + reach(stage_.levels) - reach(j)));
      from = to;
    }
  }

  /// There and back. `finer` has a halo on each side. `cleaned` has one before the rows, and takes the place of the
  /// last approximation; it is null in the last stage.
  void ascend(const std::byte* finer, const std::byte* cleaned, const denoise::Findings& findings,
              std::byte* result) const {
    const Index halo = reach(stage_.levels);
    const bool needs_last = !cleaned && !recipe_.drops_approximation;
    Stretch from = at(finer);
    for (int j = 1; j <= stage_.levels; ++j) {
      if (keeps(j)) find_details(j, part(from, halo - reach(j), 0), findings);
      if (j == stage_.levels && !needs_last) break;
      steps_.filter_strided(recipe_, step(j), from, {}, part(approximations_[j % 2], 0, rows_ + 2 * halo - reach(j)));
      from = approximations_[j % 2];
    }
    if (!needs_last) from = at(cleaned);
    for (int j = stage_.levels; j >= 1; --j) {
      const Index first = halo - reach(j - 1);
      const Stretch to = approximations_[(j - 1) % 2];
      steps_.filter_strided(recipe_, -step(j), from.values ? part(from, first, 0) : Stretch{},
                            keeps(j) ? part(details_[j - 1], reach(j) - reach(j - 1), 0) : Stretch{},
                            j == 1 ? part(at(result), 0, rows_) : part(to, first, rows_ + reach(j - 1)));
      from = to;
    }
  }

 private:
  Index row_values() const { return stage_.run * signals_; }
  Index reach(int levels) const { return denoise::reach_of(recipe_.wavelet.taps(), levels); }
  Index step(int level) const { return row_values() << (level - 1); }
  bool keeps(int level) const { return !recipe_.dropped_details.has(stage_.done + level); }

  Stretch at(const std::byte* values) const {
    return {const_cast<std::byte*>(values), approximations_[0].value_bytes, 1};
  }
  Stretch part(const Stretch& array, Index first_row, Index rows) const {
    return array.samples({first_row * row_values(), (first_row + rows) * row_values()});
  }

  void find_details(int level, const Stretch& finer, const denoise::Findings& findings) const {
    const Stretch& details = details_[level - 1];
    steps_.filter_strided(recipe_, step(level), {}, finer, details);
    if (recipe_.thresholding.rule == denoise::Rule::none) return;
    steps_.shrink_interleaved(details, signals_, findings, stage_.done + level, recipe_.thresholding.shrink);
  }

  const denoise::Steps& steps_;
  const denoise::Recipe& recipe_;
  const StrideStage& stage_;
  Index signals_;
  Index rows_;
  /// For the even levels and the odd ones, from the first halo on.
  Stretch approximations_[2];
  /// Each from as far before the rows as its level reaches.
  std::vector<Stretch> details_;
  Index bytes_;
};

class StridedSignals {
 public:
  StridedSignals(Job& job, const denoise::Recipe& recipe, const StrideCutting& cutting,
                 const denoise::Findings& findings, const io::Source& centred)
      : job_(job),
        recipe_(recipe),
        cutting_(cutting),
        findings_(findings),
        working_(centred.dtype()),
        signals_(centred.shape()[1]),
        tile_values_(std::max(cutting.tile_values, least_tile_values)),
        steps_(denoise::Steps::on(job.device(), working_)) {}

  /// Takes the approximation after `done` levels through all the others, and back.
  Approximation clean(const Approximation& finer, int done) {
    const StrideStage stage = stage_after(done);
    const int next = done + stage.levels;
    const Index halo = reach(stage.levels);
    std::vector<Operand> operands{{&finer, halo, halo}};
    Approximation cleaned;
    if (next < recipe_.levels) {
      const Index whole = reach(recipe_.levels);
      const Approximation coarser =
          make(stage, {-whole, recipe_.samples + whole - reach(next)}, {{&finer, 0, halo}},
               [](const StrideWindow& window, const Tile& tile) { window.descend(tile.inputs[0], tile.outputs[0]); });
      cleaned = clean(coarser, next);
      operands.push_back({&cleaned, halo, 0});
    }
    return make(stage, {-reach(done), recipe_.samples}, operands, [&](const StrideWindow& window, const Tile& tile) {
      window.ascend(tile.inputs[0], cleaned.array ? tile.inputs[1] : nullptr, findings_, tile.outputs[0]);
    });
  }

 private:
  /// An input of a pass, with the rows of halo that a tile needs of it.
  struct Operand {
    const Approximation* approximation;
    Index before;
    Index after;
  };

  Index reach(int levels) const { return denoise::reach_of(recipe_.wavelet.taps(), levels); }

  /// The longest run, within a stride, of at most `values`.
  Index run_within(Index values, int done) const {
    const auto samples = static_cast<std::uint64_t>(std::clamp<Index>(values / signals_, 1, Index{1} << done));
    return static_cast<Index>(std::bit_floor(samples));
  }

  StrideStage stage_after(int done) const {
    const auto rows_for = [&](int levels) { return StrideCutting::wanted_rows(recipe_, levels); };
    const Index run = run_within(std::min(cutting_.run_values, tile_values_ / rows_for(wanted_stage_levels)), done);
    int levels = 1;
    while (done + levels < recipe_.levels && rows_for(levels + 1) * run * signals_ <= tile_values_) ++levels;
    return {done, levels, run_within(tile_values_ / rows_for(levels), done)};
  }

  /// A pass that makes an approximation at some times: at those of one period, if they span more.
  Approximation make(const StrideStage& stage, Range times, const std::vector<Operand>& operands,
                     const std::function<void(const StrideWindow&, const Tile&)>& compute) {
    const Index period = denoise::Extension<Index>::of(recipe_.boundary, recipe_.samples).period;
    times.end = std::min(times.end, times.begin + period);
    const Index rows = ceil_div(times.size(), stage.stride());
    const Index run_values = stage.run * signals_;
    const Index halo = reach(stage.levels);
    const Index block = std::min(rows, std::max(tile_values_ / run_values - 2 * halo, halo));
    const Index runs = stage.stride() / stage.run;
    const auto rows_of = [=](Index tile) { return std::min(block, rows - tile / runs * block); };
    const auto slicing = [&](Index halos) {
      return Slicing{(block + halos) * run_values, [=, pitch = runs * run_values](Range tiles) {
                       return Rectangle{tiles.begin / runs * block * pitch + tiles.begin % runs * run_values,
                                        rows_of(tiles.begin) + halos, run_values, pitch};
                     }};
    };
    const auto window = [&](Index own_rows, Scratch scratch) {
      return StrideWindow(*steps_, recipe_, stage, working_, signals_, own_rows, scratch);
    };

    // No mirror: it only repeats.
    Approximation made{job_.scratch().array(cutting_.place, working_, {rows * stage.stride(), signals_}),
                       times,
                       {times.size(), 2 * times.size()}};
    Pass pass{.name = "denoising",
              .rows = ceil_div(rows, block) * runs,
              .outputs = {{&made.array->sink(), slicing(0)}},
              .scratch_bytes = [&](Index) { return window(block, {}).bytes(); },
              .preferred_tile_rows = 1,
              .compute = [&](const Tile& tile) { compute(window(rows_of(tile.rows.begin), tile.scratch), tile); }};
    std::vector<std::unique_ptr<ContinuedSignals>> views;
    for (const auto& [from, before, after] : operands) {
      views.push_back(std::make_unique<ContinuedSignals>(from->array->source(), from->times.size(), from->extension,
                                                         times.begin - before * stage.stride() - from->times.begin,
                                                         (before + rows + after) * stage.stride()));
      pass.inputs.push_back({views.back().get(), slicing(before + after)});
    }
    job_.run(pass);
    made.array->seal();
    return made;
  }

  Job& job_;
  const denoise::Recipe& recipe_;
  const StrideCutting& cutting_;
  denoise::Findings findings_;
  DType working_;
  Index signals_;
  Index tile_values_;
  std::unique_ptr<denoise::Steps> steps_;
};

}  // namespace

Index StrideCutting::wanted_rows(const denoise::Recipe& recipe, int levels) {
  return wanted_rows_over_reach * denoise::reach_of(recipe.wavelet.taps(), levels);
}

std::unique_ptr<SpillArray> average_shifts(Job& job, const denoise::Recipe& recipe, const StrideCutting& cutting,
                                           const denoise::Findings& findings, std::unique_ptr<SpillArray> centred) {
  StridedSignals signals(job, recipe, cutting, findings, centred->source());
  const auto extension = denoise::Extension<Index>::of(recipe.boundary, recipe.samples);
  return signals.clean({std::move(centred), {0, recipe.samples}, extension}, 0).array;
}

}  // namespace rankfold::algorithms
