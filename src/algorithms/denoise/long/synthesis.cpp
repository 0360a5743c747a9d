#include "algorithms/denoise/long/signals.hpp"

namespace rankfold::algorithms {
namespace {

template <class Real>
class Synthesis {
 public:
  explicit Synthesis(LongSignals<Real>& group) : group_(group) {}

  void run(DenoiseTotals& totals, Envelope* envelope) {
    if (group_.cutting.strides) average_in_strides();
    for (std::size_t i = group_.cutting.stages.size() - 1; i > 0 && !group_.work.recipe.stationary; --i)
      ascend(group_.cutting.stages[i]);
    finish(totals, envelope && envelope->signal() >= group_.first && envelope->signal() < group_.first + group_.count()
                       ? envelope
                       : nullptr);
    report(totals);
  }

 private:
  static constexpr DType working = dtype_of<Real>;

  void average_in_strides() {
    const Stage& stage = group_.cutting.output_stage;
    auto centred = group_.job.scratch().array(group_.cutting.strides->place, working, {stage.length, group_.count()});
    group_.run(stage, {.name = "denoising", .outputs = {{&centred->sink(), stage.block_slicing(group_.packed, 0)}}},
               [&](const Tile& tile, const StageWindow& window, const WindowWork& held) {
                 group_.prepare(stage, window, held);
                 held.store(held.approximation(0).samples(stage.in_window(window.block, 0)), tile.outputs[0]);
               });
    centred->seal();
    cleaned_ =
        average_shifts(group_.job, group_.work.recipe, *group_.cutting.strides, group_.findings(), std::move(centred));
  }

  /// The inputs that a window's result needs besides the stage's own signal.
  std::vector<PassInput> cleaned_inputs(const Stage& stage) const {
    if (!cleaned_) return {};
    return stage.window_inputs(cleaned_->source(), group_.packed, group_.cutting.strides ? 0 : stage.levels);
  }

  /// There and back, with the stage below's result in place of the approximation.
  void transform(const Stage& stage, const Tile& tile, const StageWindow& window, const WindowWork& held) {
    group_.prepare(stage, window, held);
    held.analyse(stage.levels);
    if (cleaned_) held.load(window, tile, 0, working, stage.levels);
    held.synthesise(group_.findings());
  }

  void ascend(const Stage& stage) {
    std::unique_ptr<SpillArray> result = group_.new_signals(stage, 0);
    group_.run(stage,
               {.name = "denoising",
                .inputs = cleaned_inputs(stage),
                .outputs = {{&result->sink(), stage.block_slicing(group_.packed, 0)}}},
               [&](const Tile& tile, const StageWindow& window, const WindowWork& held) {
                 transform(stage, tile, window, held);
                 held.store(held.approximation(0).samples(stage.in_window(window.block, 0)), tile.outputs[0]);
               });
    result->seal();
    cleaned_ = std::move(result);
    group_.approximations.erase(stage.done);
  }

  denoise::Recipe stationary_recipe(Index length) const {
    denoise::Recipe recipe = group_.work.recipe;
    recipe.samples = length;
    return recipe;
  }

  /// Returns the window's result in the input's units.
  Stretch clean_window(const Tile& tile, const StageWindow& window, const WindowWork& held, const Stretch& spare) {
    if (!group_.averages_windows()) {
      group_.cutting.strides ? held.load(window, tile, 0, working, 0)
                             : transform(group_.cutting.output_stage, tile, window, held);
      held.steps().restore(held.approximation(0), group_.facts.data(), !group_.work.recipe.drops_approximation);
      return held.approximation(0);
    }
    if (group_.has_gaps) held.bridge(window, group_.bridgeheads);
    const Stretch result{spare.values, spare.value_bytes, group_.count(), window.length, window.length};
    const denoise::Signals signals{held.approximation(0).values, working, group_.count(), result.values,
                                   group_.findings()};
    dispatch(group_.device(), [&](const auto& on) {
      denoise::average_shifts(on, stationary_recipe(window.length), signals, held.rest());
    });
    return result;
  }

  /// The most that the stationary kernel needs for a window. Only those at the ends are shorter than the rest.
  Index averaging_bytes(const Stage& stage) const {
    Index most = 0;
    for (const Index block : {Index{0}, Index{1}, stage.blocks() - 2, stage.blocks() - 1}) {
      if (!group_.averages_windows() || block < 0 || block >= stage.blocks()) continue;
      const denoise::Recipe recipe = stationary_recipe(stage.window(block).length);
      most = std::max(most, dispatch(group_.device(), [&](const auto& on) {
                        return denoise::averaging_bytes(on, recipe, working, group_.count());
                      }));
    }
    return most;
  }

  /// The last pass, which writes the output. It always measures, so that a resumed job takes the same steps.
  void finish(DenoiseTotals& totals, Envelope* envelope) {
    const Stage& stage = group_.cutting.output_stage;
    const auto rows_of = [&](Buffer<Real>& values) {
      return Stretch{reinterpret_cast<std::byte*>(values.data()), sizeof(Real), group_.count(),
                     values.size() / group_.count(), values.size() / group_.count()};
    };
    Buffer<Real> before(group_.device(), group_.count() * stage.block);
    Buffer<Real> spare(group_.device(), group_.averages_windows() ? group_.count() * stage.longest_window() : 0);
    Buffer<Real> centres =
        group_.template for_each_signal<Real>([](const LongSignal<Real>& signal) { return signal.centring.first; });
    Buffer<std::int64_t> drawn(group_.device(), envelope ? envelope->keys() : std::vector<std::int64_t>(1));
    BlockRecords<Moments> leaves(group_.job, group_.cutting.place, stage.blocks(), group_.count(),
                                 ceil_div(stage.block, Moments::leaf_length));

    const auto compute = [&](const Tile& tile, const StageWindow& window, const WindowWork& held) {
      const denoise::Steps& steps = held.steps();
      const Range own = stage.in_window(window.block, 0);
      const Stretch original = rows_of(before).samples({0, own.size()});
      steps.copy(held.approximation(0).samples(own), original);
      const Stretch result = clean_window(tile, window, held, rows_of(spare)).samples(own);
      if (group_.has_gaps) steps.reopen_gaps(original, working, result);
      for (Index i = 0; i < group_.count(); ++i) {
        if (group_.is_kept(i)) steps.copy(original.signals({i, i + 1}), result.signals({i, i + 1}));
      }
      held.store(result, tile.outputs[0]);
      steps.moments(original, result, rows_of(centres), !group_.work.recipe.drops_approximation,
                    leaves.cleared(tile.outputs[1]), leaves.per_block());
      if (!envelope) return;
      const Range row{envelope->signal() - group_.first, envelope->signal() - group_.first + 1};
      envelope->keys() = drawn.download();
      envelope->add(group_.device(), window.block.samples.begin, original.signals(row), result.signals(row));
      group_.device().upload(drawn.data(), envelope->keys().data(), drawn.bytes());
    };
    group_.run(stage,
               {.name = "denoising",
                .inputs = cleaned_inputs(stage),
                .outputs = {{group_.work.output, stage.block_slicing(group_.stored, 0)}, leaves.output()},
                .folds = {{drawn, comm::Reduction::min}}},
               compute, averaging_bytes(stage));
    if (envelope) envelope->keys() = drawn.download();

    const std::vector<Moments> all_moments = leaves.appended();
    for (Index i = 0; i < group_.count(); ++i) {
      for (int which = 0; which < 2 && !group_.is_kept(i); ++which)
        exact::add(totals.deviations[which], all_moments[i].deviations(which));
    }
  }

  void report(DenoiseTotals& totals) {
    std::vector<double> sigmas(group_.count(), quiet_nan<double>());
    for (Index i = 0; i < group_.count(); ++i) {
      if (group_.is_kept(i)) continue;
      if (group_.signals[i].valid) sigmas[i] = group_.signals[i].facts().sigma;
      totals.invalid += group_.signals[i].valid ? 0 : 1;
    }
    group_.job.write_merged(group_.work.sigmas, {group_.first, group_.first + group_.count()},
                            Buffer<double>(group_.device(), sigmas).data());
  }

  LongSignals<Real>& group_;
  /// The last stage's result.
  std::unique_ptr<SpillArray> cleaned_;
};

}  // namespace

template <class Real>
void synthesise(LongSignals<Real>& group, DenoiseTotals& totals, Envelope* envelope) {
  Synthesis<Real>(group).run(totals, envelope);
}

template void synthesise(LongSignals<float>& group, DenoiseTotals& totals, Envelope* envelope);
template void synthesise(LongSignals<double>& group, DenoiseTotals& totals, Envelope* envelope);

}  // namespace rankfold::algorithms
