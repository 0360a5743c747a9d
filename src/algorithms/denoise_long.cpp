#include "algorithms/denoise_long.hpp"

#include <map>

#include "algorithms/denoise_long_facts.hpp"
#include "algorithms/denoise_medians.hpp"
#include "algorithms/denoise_records.hpp"
#include "algorithms/denoise_sure.hpp"
#include "algorithms/denoise_windows.hpp"
#include "kernels/denoise/stationary.hpp"
#include "kernels/exact/terms.hpp"

namespace rankfold::algorithms {
namespace {

using denoise::Neighbours;
using denoise::Outline;
using denoise::Spread;
using denoise::Stretch;

/// The passes over some neighbouring signals of a slab.
template <class Real>
class LongSignals {
 public:
  LongSignals(Job& job, const DenoiseWork& work, const Cutting& cutting, Index slab, Range columns)
      : job_(job),
        work_(work),
        cutting_(cutting),
        rule_(denoise::CutoffRule::of(cutting.recipe)),
        first_(slab * work.width + columns.begin),
        stored_{work.part(slab, columns, {}).first, columns.size(), work.width},
        packed_{0, columns.size(), columns.size()} {}

  void denoise(DenoiseTotals& totals, Sketch* sketch) {
    outline();
    for (const Stage& stage : cutting_.stages) descend(stage.done == 0 ? first_stage() : stage);
    cutoffs_ = work_.sorts_bands() ? sure_cutoffs(job_, work_, stored_, has_gaps_) : choose_cutoffs();
    if (cutting_.strides) average_in_strides();
    for (std::size_t i = cutting_.stages.size() - 1; i > 0 && !work_.recipe.stationary; --i) ascend(cutting_.stages[i]);
    finish(totals, sketch && sketch->signal() >= first_ && sketch->signal() < first_ + count() ? sketch : nullptr);
    report(totals);
  }

 private:
  static constexpr DType working = dtype_of<Real>;
  using Compute = std::function<void(const Tile&, const StageWindow&, const WindowWork&)>;

  const Device& device() const { return job_.device(); }
  Index count() const { return stored_.width; }
  bool is_kept(Index signal) const { return work_.kept.contains(first_ + signal); }
  bool is_last(const Stage& stage) const { return stage.done + stage.levels == cutting_.recipe.levels; }
  denoise::Findings findings() { return {facts_.data(), cutoffs_.data(), static_cast<int>(cutoffs_.size() / count())}; }
  /// Gaps are bridged to neighbours that are known for one set of windows, which are those of the output.
  const Stage& first_stage() const { return has_gaps_ ? cutting_.output_stage : cutting_.stages.front(); }
  bool averages_windows() const { return work_.recipe.stationary && !cutting_.strides; }

  std::unique_ptr<ScratchArray> new_signals(Index length) const {
    return job_.scratch().array(cutting_.place, working, {length, count()});
  }

  template <class T, class Value>
  Buffer<T> for_each_signal(const Value& value) const {
    std::vector<T> values(signals_.size());
    std::ranges::transform(signals_, values.begin(), value);
    return {device(), values};
  }

  /// Completes and runs a pass over a stage's blocks. `compute` gets each window loaded, and `more_bytes` in its
  /// `rest`.
  void run(const Stage& stage, Pass pass, const Compute& compute, Index more_bytes = 0) {
    const bool is_input = !approximations_.contains(stage.done);
    const io::Source& source = is_input ? *work_.source : approximations_.at(stage.done)->source();
    const std::vector<PassInput> own = stage.window_inputs(source, is_input ? stored_ : packed_, 0);
    const std::size_t first_input = pass.inputs.size();
    pass.inputs.insert(pass.inputs.end(), own.begin(), own.end());
    pass.rows = stage.blocks();
    pass.preferred_tile_rows = 1;
    const Index bytes = WindowWork(device(), stage, working, count(), stage.longest_window(), {}).bytes() + more_bytes;
    pass.scratch_bytes = [bytes](Index) { return bytes; };
    pass.compute = [&](const Tile& tile) {
      const StageWindow window = stage.window(tile.rows.begin);
      const WindowWork held(device(), stage, working, count(), window.length, tile.scratch);
      held.load(window, tile, first_input, source.dtype(), 0);
      compute(tile, window, held);
    };
    job_.run(pass);
  }

  void prepare(const Stage& stage, const StageWindow& window, const WindowWork& held) const {
    if (stage.done > 0) return;
    if (has_gaps_) held.bridge(window, bridgeheads_);
    held.steps().centre(held.approximation(0), facts_.data());
  }

  /// Finds how to centre each signal, and what to bridge its gaps to.
  void outline() {
    const Stage& stage = cutting_.stages.front();
    const std::vector<Index> starts = cutting_.output_stage.segment_starts();
    BlockRecords<Outline> records(job_, cutting_.place, stage.blocks(), count(), Stage::segments_per_block);
    Pass pass{.name = "finding the range", .outputs = {records.output()}};
    std::unique_ptr<ScratchArray> copy = cutting_.holds_input ? new_signals(stage.length) : nullptr;
    if (copy) pass.outputs.push_back({&copy->sink(), stage.block_slicing(packed_, 0)});
    run(stage, pass, [&](const Tile& tile, const StageWindow& window, const WindowWork& held) {
      for (Index i = 0; i < records.per_block(); ++i) {
        const Index* limits = &starts[tile.rows.begin * records.per_block() + i];
        const Index shift = window.block.at - window.block.samples.begin;
        held.steps().outline(held.approximation(0).samples({limits[0] + shift, limits[1] + shift}), limits[0],
                             tile.output<Outline>(0) + i, records.per_block(), held.rest());
      }
      if (copy) held.store(held.approximation(0).samples(stage.in_window(window.block, 0)), tile.outputs[1]);
    });
    if (copy) (approximations_[0] = std::move(copy))->seal();
    const auto append = [](std::span<const Outline> segments, Outline* whole) {
      for (const Outline& segment : segments) whole->append(segment);
    };
    for (const Outline& whole : records.reduce<Outline>(1, append)) {
      has_gaps_ |= work_.bridges && whole.missing > 0 && whole.first.place != 0 && !is_kept(std::ssize(signals_));
      signals_.emplace_back(whole, work_.bridges);
    }
    facts_ = for_each_signal<denoise::RowFacts>(std::mem_fn(&LongSignal<Real>::facts));
    if (!has_gaps_ && !work_.expects_gaps) return;
    bridgeheads_ = {
        starts, records.reduce<Neighbours>(std::ssize(starts), [](std::span<const Outline> segments, Neighbours* at) {
          for (std::size_t i = 0, j = segments.size() - 1; i < segments.size(); ++i, --j) {
            at[i + 1].before = segments[i].last.place != 0 ? segments[i].last : at[i].before;
            at[j].after = segments[j].first.place != 0 ? segments[j].first : at[j + 1].after;
          }
        })};
  }

  /// For each of the stage's levels whose noise is needed.
  std::map<int, BandMedians> start_medians(const Stage& stage) const {
    std::map<int, BandMedians> medians;
    for (int j = 1; j <= stage.levels; ++j) {
      const int level = stage.done + j;
      if (!rule_.estimated.has(level) && !(level == 1 && work_.estimates_sigmas)) continue;
      std::vector<order::Interval> sizes;
      sizes.reserve(signals_.size());
      for (const LongSignal<Real>& signal : signals_) sizes.push_back(signal.counted_sizes(level));
      medians.try_emplace(j, job_, cutting_, stage, j, working, sizes);
    }
    return medians;
  }

  /// Finds the stage's medians and energies, and leaves its approximation for the next. Only the medians take more than
  /// one pass.
  void descend(const Stage& stage) {
    std::map<int, BandMedians> medians = start_medians(stage);
    // Where each level's leaves start among a block's.
    std::vector<Index> first_leaf(2);
    for (int j = 1; j <= stage.levels; ++j) {
      first_leaf.push_back(first_leaf.back() +
                           ceil_div(denoise::band_length(cutting_.recipe, stage.block, j), denoise::leaf_length));
    }
    std::optional<BlockRecords<double>> leaves;
    if (rule_.rule == denoise::Rule::bayes)
      leaves.emplace(job_, cutting_.place, stage.blocks(), count(), first_leaf.back());
    const Buffer<double> units = for_each_signal<double>(std::mem_fn(&LongSignal<Real>::energy_unit));
    ScratchArray* next = nullptr;
    if (!is_last(stage)) {
      next = (approximations_[stage.done + stage.levels] =
                  new_signals(denoise::band_length(cutting_.recipe, stage.length, stage.levels)))
                 .get();
    }

    for (bool writes = leaves || next; writes || !medians.empty(); writes = false) {
      Pass pass{.name = "finding the noise"};
      if (writes && next) pass.outputs.push_back({&next->sink(), stage.block_slicing(packed_, stage.levels)});
      for (auto& [level, median] : medians) median.join(pass);
      if (writes && leaves) pass.outputs.push_back(leaves->output());
      run(stage, pass, [&](const Tile& tile, const StageWindow& window, const WindowWork& held) {
        prepare(stage, window, held);
        held.analyse(writes ? stage.levels : medians.rbegin()->first);
        const auto own = [&](const Stretch& band, int level) {
          return band.samples(stage.in_window(window.block, level));
        };
        for (auto& [j, median] : medians) median.add(tile, held, own(held.detail(j), j));
        if (writes && next) held.store(own(held.approximation(stage.levels), stage.levels), tile.outputs[0]);
        if (!writes || !leaves) return;
        double* records = leaves->cleared(tile.outputs.back());
        for (int j = 1; j <= stage.levels; ++j) {
          held.steps().leaf_energies(own(held.detail(j), j), units.data(), records + first_leaf[j],
                                     leaves->per_block());
        }
      });
      narrow(stage, medians);
    }
    if (next) next->seal();
    if (leaves) add_energies(stage, *leaves, first_leaf);
  }

  void narrow(const Stage& stage, std::map<int, BandMedians>& medians) {
    for (auto& [j, median] : medians) {
      median.narrow();
      const order::Selection& found = median.selection();
      for (Index i = 0; found.finished() && i < count(); ++i)
        signals_[i].take_median(stage.done + j, found.values(i), found.count(i));
    }
    std::erase_if(medians, [](const auto& entry) { return entry.second.selection().finished(); });
  }

  void add_energies(const Stage& stage, BlockRecords<double>& leaves, const std::vector<Index>& first_leaf) {
    const std::vector<double> energies =
        leaves.reduce<double>(stage.levels, [&](std::span<const double> records, double* totals) {
          for (int j = 1; j <= stage.levels; ++j) {
            double lanes[denoise::sum_lanes] = {};
            for (Index block = 0; block < stage.blocks(); ++block) {
              const Range band = stage.at_level(stage.samples_of({block, block + 1}), j);
              for (Index i = 0; i * denoise::leaf_length < band.size(); ++i) {
                lanes[(band.begin / denoise::leaf_length + i) % denoise::sum_lanes] +=
                    records[block * leaves.per_block() + first_leaf[j] + i];
              }
            }
            totals[j - 1] = denoise::fold_lanes(lanes);
          }
        });
    for (Index i = 0; i < count(); ++i)
      std::copy_n(&energies[i * stage.levels], stage.levels, signals_[i].energies + stage.done);
  }

  Buffer<double> choose_cutoffs() const {
    std::vector<double> cutoffs;
    for (const LongSignal<Real>& signal : signals_) {
      for (int level = 1; level <= cutting_.recipe.levels; ++level) {
        const Index length = denoise::band_length(cutting_.recipe, work_.samples(), level);
        cutoffs.push_back(rule_.shrunk.has(level) ? signal.cutoff(rule_, level, length) : 0);
      }
    }
    return {device(), cutoffs};
  }

  void average_in_strides() {
    const Stage& stage = cutting_.output_stage;
    auto centred = job_.scratch().array(cutting_.strides->place, working, {stage.length, count()});
    run(stage, {.name = "denoising", .outputs = {{&centred->sink(), stage.block_slicing(packed_, 0)}}},
        [&](const Tile& tile, const StageWindow& window, const WindowWork& held) {
          prepare(stage, window, held);
          held.store(held.approximation(0).samples(stage.in_window(window.block, 0)), tile.outputs[0]);
        });
    centred->seal();
    cleaned_ = average_shifts(job_, work_.recipe, *cutting_.strides, findings(), std::move(centred));
  }

  /// The inputs that a window's result needs besides the stage's own signal.
  std::vector<PassInput> cleaned_inputs(const Stage& stage) const {
    if (!cleaned_) return {};
    return stage.window_inputs(cleaned_->source(), packed_, cutting_.strides ? 0 : stage.levels);
  }

  /// There and back, with the stage below's result in place of the approximation.
  void transform(const Stage& stage, const Tile& tile, const StageWindow& window, const WindowWork& held) {
    prepare(stage, window, held);
    held.analyse(stage.levels);
    if (cleaned_) held.load(window, tile, 0, working, stage.levels);
    held.synthesise(findings());
  }

  void ascend(const Stage& stage) {
    std::unique_ptr<ScratchArray> result = new_signals(stage.length);
    run(stage,
        {.name = "denoising",
         .inputs = cleaned_inputs(stage),
         .outputs = {{&result->sink(), stage.block_slicing(packed_, 0)}}},
        [&](const Tile& tile, const StageWindow& window, const WindowWork& held) {
          transform(stage, tile, window, held);
          held.store(held.approximation(0).samples(stage.in_window(window.block, 0)), tile.outputs[0]);
        });
    result->seal();
    cleaned_ = std::move(result);
    approximations_.erase(stage.done);
  }

  denoise::Recipe stationary_recipe(Index length) const {
    denoise::Recipe recipe = work_.recipe;
    recipe.samples = length;
    return recipe;
  }

  /// Returns the window's result in the input's units.
  Stretch clean_window(const Tile& tile, const StageWindow& window, const WindowWork& held, const Stretch& spare) {
    if (!averages_windows()) {
      cutting_.strides ? held.load(window, tile, 0, working, 0) : transform(cutting_.output_stage, tile, window, held);
      held.steps().restore(held.approximation(0), facts_.data(), !work_.recipe.drops_approximation);
      return held.approximation(0);
    }
    if (has_gaps_) held.bridge(window, bridgeheads_);
    const Stretch result{spare.values, spare.value_bytes, count(), window.length, window.length};
    const denoise::Signals signals{held.approximation(0).values, working, count(), result.values, findings()};
    dispatch(device(), [&](const auto& on) {
      denoise::average_shifts(on, stationary_recipe(window.length), signals, held.rest());
    });
    return result;
  }

  /// The most that the stationary kernel needs for a window. Only those at the ends are shorter than the rest.
  Index averaging_bytes(const Stage& stage) const {
    Index most = 0;
    for (const Index block : {Index{0}, Index{1}, stage.blocks() - 2, stage.blocks() - 1}) {
      if (!averages_windows() || block < 0 || block >= stage.blocks()) continue;
      const denoise::Recipe recipe = stationary_recipe(stage.window(block).length);
      most = std::max(most, dispatch(device(), [&](const auto& on) {
                        return denoise::averaging_bytes(on, recipe, working, count());
                      }));
    }
    return most;
  }

  /// The last pass, which writes the output. It always measures, so that a resumed job takes the same steps.
  void finish(DenoiseTotals& totals, Sketch* sketch) {
    const Stage& stage = cutting_.output_stage;
    const auto rows_of = [&](Buffer<Real>& values) {
      return Stretch{reinterpret_cast<std::byte*>(values.data()), sizeof(Real), count(), values.size() / count(),
                     values.size() / count()};
    };
    Buffer<Real> before(device(), count() * stage.block);
    Buffer<Real> spare(device(), averages_windows() ? count() * stage.longest_window() : 0);
    Buffer<Real> centres = for_each_signal<Real>([](const LongSignal<Real>& signal) { return signal.centring.first; });
    Buffer<std::int64_t> drawn(device(), sketch ? sketch->keys() : std::vector<std::int64_t>(1));
    BlockRecords<Spread> leaves(job_, cutting_.place, stage.blocks(), count(),
                                ceil_div(stage.block, Spread::leaf_length));

    const auto compute = [&](const Tile& tile, const StageWindow& window, const WindowWork& held) {
      const denoise::Steps& steps = held.steps();
      const Range own = stage.in_window(window.block, 0);
      const Stretch original = rows_of(before).samples({0, own.size()});
      steps.copy(held.approximation(0).samples(own), original);
      const Stretch result = clean_window(tile, window, held, rows_of(spare)).samples(own);
      if (has_gaps_) steps.reopen_gaps(original, working, result);
      for (Index i = 0; i < count(); ++i) {
        if (is_kept(i)) steps.copy(original.signals({i, i + 1}), result.signals({i, i + 1}));
      }
      held.store(result, tile.outputs[0]);
      steps.spread(original, result, rows_of(centres), !work_.recipe.drops_approximation,
                   leaves.cleared(tile.outputs[1]), leaves.per_block());
      if (!sketch) return;
      const Range row{sketch->signal() - first_, sketch->signal() - first_ + 1};
      sketch->keys() = drawn.download();
      sketch->add(device(), window.block.samples.begin, original.signals(row), result.signals(row));
      device().upload(drawn.data(), sketch->keys().data(), drawn.bytes());
    };
    run(stage,
        {.name = "denoising",
         .inputs = cleaned_inputs(stage),
         .outputs = {{work_.output, stage.block_slicing(stored_, 0)}, leaves.output()},
         .folds = {{drawn, comm::Reduction::min}}},
        compute, averaging_bytes(stage));
    if (sketch) sketch->keys() = drawn.download();

    const std::vector<Spread> spreads = leaves.reduce<Spread>(1, [](std::span<const Spread> all, Spread* whole) {
      for (const Spread& leaf : all) whole->append(leaf);
    });
    for (Index i = 0; i < count(); ++i) {
      for (int which = 0; which < 2 && !is_kept(i); ++which)
        exact::add(totals.deviations[which], spreads[i].deviations(which));
    }
  }

  void report(DenoiseTotals& totals) {
    std::vector<double> sigmas(count(), quiet_nan<double>());
    for (Index i = 0; i < count(); ++i) {
      if (is_kept(i)) continue;
      if (signals_[i].valid) sigmas[i] = signals_[i].facts().sigma;
      totals.invalid += signals_[i].valid ? 0 : 1;
    }
    job_.write_merged(work_.sigmas, {first_, first_ + count()}, Buffer<double>(device(), sigmas).data());
  }

  Job& job_;
  const DenoiseWork& work_;
  const Cutting& cutting_;
  denoise::CutoffRule rule_;
  /// The number of the first signal.
  Index first_;
  /// Where the signals are in the input and the output, and in scratch arrays.
  SignalColumns stored_;
  SignalColumns packed_;
  std::vector<LongSignal<Real>> signals_;
  /// Whether any signal has a gap to bridge.
  bool has_gaps_ = false;
  Bridgeheads bridgeheads_;
  Buffer<denoise::RowFacts> facts_;
  Buffer<double> cutoffs_;
  /// The stages' signals that are in scratch space, by the levels before them, and the last result of one.
  std::map<int, std::unique_ptr<ScratchArray>> approximations_;
  std::unique_ptr<ScratchArray> cleaned_;
};

}  // namespace

DenoiseTotals denoise_in_time(Job& job, const DenoiseWork& work, const Cutting& cutting, Sketch* sketch) {
  DenoiseTotals totals;
  for (Index slab = 0; slab < work.slabs; ++slab) {
    for (Index first = 0; first < work.width; first += cutting.width) {
      const Range columns{first, std::min(first + cutting.width, work.width)};
      work.working() == DType::float32 ? LongSignals<float>(job, work, cutting, slab, columns).denoise(totals, sketch)
                                       : LongSignals<double>(job, work, cutting, slab, columns).denoise(totals, sketch);
    }
  }
  return totals;
}

}  // namespace rankfold::algorithms
