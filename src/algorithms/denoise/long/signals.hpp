#pragma once

#include <map>

#include "algorithms/denoise/long/facts.hpp"
#include "algorithms/denoise/long/medians.hpp"
#include "algorithms/denoise/long/records.hpp"
#include "algorithms/denoise/long/sure.hpp"
#include "algorithms/denoise/routes.hpp"
#include "algorithms/denoise/windows/windows.hpp"
#include "kernels/denoise/swt/stationary.hpp"
#include "kernels/exact/terms.hpp"

namespace rankfold::algorithms {

using denoise::Moments, denoise::Neighbours, denoise::Outline, denoise::Stretch;

/// The passes over some neighbouring signals of a slab.
template <class Real>
struct LongSignals {
  LongSignals(Job& running, const DenoiseWork& all, const Cutting& cut, Index slab, Range columns)
      : job(running),
        work(all),
        cutting(cut),
        rule(denoise::CutoffRule::of(cutting.recipe)),
        first(slab * work.width + columns.begin),
        stored{work.part(slab, columns, {}).first, columns.size(), work.width},
        packed{0, columns.size(), columns.size()} {}

  static constexpr DType working = dtype_of<Real>;
  using Compute = std::function<void(const Tile&, const StageWindow&, const WindowWork&)>;

  const Device& device() const { return job.device(); }
  Index count() const { return stored.width; }
  bool is_kept(Index signal) const { return work.kept.contains(first + signal); }
  bool is_last(const Stage& stage) const { return stage.done + stage.levels == cutting.recipe.levels; }
  denoise::Findings findings() { return {facts.data(), cutoffs.data(), static_cast<int>(cutoffs.size() / count())}; }
  /// Gaps are bridged to neighbours that are known for one set of windows, which are those of the output.
  const Stage& first_stage() const { return has_gaps ? cutting.output_stage : cutting.stages.front(); }
  bool averages_windows() const { return work.recipe.stationary && !cutting.strides; }

  /// For one level of a stage. In memory, each rank holds what its own blocks make.
  std::unique_ptr<SpillArray> new_signals(const Stage& stage, int level) const {
    const Index length = level == 0 ? stage.length : denoise::band_length(cutting.recipe, stage.length, level);
    std::vector<Range> shares;
    for (const Range blocks : balanced_parts(stage.blocks(), job.ranks())) {
      const Index end =
          blocks.end == stage.blocks() ? length : stage.at_level(stage.samples_of({0, blocks.end}), level).end;
      shares.push_back({shares.empty() ? 0 : shares.back().end, end});
    }
    return job.scratch().array(cutting.place, working, {length, count()}, shares);
  }

  template <class T, class Value>
  Buffer<T> for_each_signal(const Value& value) const {
    std::vector<T> values(signals.size());
    std::ranges::transform(signals, values.begin(), value);
    return {device(), values};
  }

  /// Completes and runs a pass over a stage's blocks. `compute` gets each window loaded, and `more_bytes` in its
  /// `rest`.
  void run(const Stage& stage, Pass pass, const Compute& compute, Index more_bytes = 0) {
    const bool is_input = !approximations.contains(stage.done);
    const io::Source& source = is_input ? *work.source : approximations.at(stage.done)->source();
    const std::vector<PassInput> own = stage.window_inputs(source, is_input ? stored : packed, 0);
    const std::size_t first_input = pass.inputs.size();
    pass.inputs.insert(pass.inputs.end(), own.begin(), own.end());
    pass.rows = stage.blocks();
    pass.preferred_tile_rows = 1;
    const bool counts_work = !pass.work_per_row;
    pass.work_per_row = 0;
    const Index bytes = WindowWork(device(), stage, working, count(), stage.longest_window(), {}).bytes() + more_bytes;
    pass.scratch_bytes = [bytes](Index) { return bytes; };
    pass.compute = [&](const Tile& tile) {
      const StageWindow window = stage.window(tile.rows.begin);
      const WindowWork held(device(), stage, working, count(), window.length, tile.scratch);
      held.load(window, tile, first_input, source.dtype(), 0);
      compute(tile, window, held);
      if (counts_work) job.count_work(window.length * count());
    };
    job.run(pass);
  }

  void prepare(const Stage& stage, const StageWindow& window, const WindowWork& held) const {
    if (stage.done > 0) return;
    if (has_gaps) held.bridge(window, bridgeheads);
    held.steps().centre(held.approximation(0), facts.data());
  }

  Job& job;
  const DenoiseWork& work;
  const Cutting& cutting;
  denoise::CutoffRule rule;
  /// The number of the first signal.
  Index first;
  /// Where the signals are in the input and the output, and in spill arrays.
  SignalColumns stored;
  SignalColumns packed;
  std::vector<LongSignal<Real>> signals;
  /// Whether any signal has a gap to bridge.
  bool has_gaps = false;
  Bridgeheads bridgeheads;
  Buffer<denoise::RowFacts> facts;
  Buffer<double> cutoffs;
  /// The stages' signals that are in scratch space, by the levels before them.
  std::map<int, std::unique_ptr<SpillArray>> approximations;
};

/// Goes down through the levels, and finds each signal's centre, noise and cutoffs.
template <class Real>
void analyse(LongSignals<Real>& group);

/// Shrinks the coefficients, goes back up, and writes the output.
template <class Real>
void synthesise(LongSignals<Real>& group, DenoiseTotals& totals, Envelope* envelope);

}  // namespace rankfold::algorithms
