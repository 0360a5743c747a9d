#include "algorithms/denoise/long/signals.hpp"

namespace rankfold::algorithms {
namespace {

template <class Real>
class Analysis {
 public:
  explicit Analysis(LongSignals<Real>& group) : group_(group) {}

  void run() {
    outline();
    for (const Stage& stage : group_.cutting.stages) descend(stage.done == 0 ? group_.first_stage() : stage);
    group_.cutoffs = group_.work.sorts_bands() ? sure_cutoffs(group_.job, group_.work, group_.stored, group_.has_gaps)
                                               : choose_cutoffs();
  }

 private:
  static constexpr DType working = dtype_of<Real>;

  /// Finds how to centre each signal, and what to bridge its gaps to.
  void outline() {
    const Stage& stage = group_.cutting.stages.front();
    const std::vector<Index> starts = group_.cutting.output_stage.segment_starts();
    BlockRecords<Outline> records(group_.job, group_.cutting.place, stage.blocks(), group_.count(),
                                  Stage::segments_per_block);
    Pass pass{.name = "finding the range", .outputs = {records.output()}, .work_per_row = 0};
    std::unique_ptr<SpillArray> copy = group_.cutting.holds_input ? group_.new_signals(stage, 0) : nullptr;
    if (copy) pass.outputs.push_back({&copy->sink(), stage.block_slicing(group_.packed, 0)});
    group_.run(stage, pass, [&](const Tile& tile, const StageWindow& window, const WindowWork& held) {
      for (Index i = 0; i < records.per_block(); ++i) {
        const Index* limits = &starts[tile.rows.begin * records.per_block() + i];
        const Index shift = window.block.at - window.block.samples.begin;
        held.steps().outline(held.approximation(0).samples({limits[0] + shift, limits[1] + shift}), limits[0],
                             tile.output<Outline>(0) + i, records.per_block(), held.rest());
      }
      if (copy) held.store(held.approximation(0).samples(stage.in_window(window.block, 0)), tile.outputs[1]);
    });
    if (copy) (group_.approximations[0] = std::move(copy))->seal();
    for (const Outline& whole : records.appended()) {
      group_.has_gaps |= group_.work.bridges && whole.missing > 0 && whole.first.place != 0 &&
                         !group_.is_kept(std::ssize(group_.signals));
      group_.signals.emplace_back(whole, group_.work.bridges);
    }
    group_.facts = group_.template for_each_signal<denoise::RowFacts>(std::mem_fn(&LongSignal<Real>::facts));
    if (!group_.has_gaps && !group_.work.expects_gaps) return;
    group_.bridgeheads = {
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
      if (!group_.rule.estimated.has(level) && !(level == 1 && group_.work.estimates_sigmas)) continue;
      std::vector<quantile::Interval> sizes;
      sizes.reserve(group_.signals.size());
      for (const LongSignal<Real>& signal : group_.signals) sizes.push_back(signal.counted_sizes(level));
      medians.try_emplace(j, group_.job, group_.cutting, stage, j, working, sizes);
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
                           ceil_div(denoise::band_length(group_.cutting.recipe, stage.block, j), denoise::leaf_length));
    }
    std::optional<BlockRecords<double>> leaves;
    if (group_.rule.rule == denoise::Rule::bayes)
      leaves.emplace(group_.job, group_.cutting.place, stage.blocks(), group_.count(), first_leaf.back());
    const Buffer<double> units = group_.template for_each_signal<double>(std::mem_fn(&LongSignal<Real>::energy_unit));
    SpillArray* next = nullptr;
    if (!group_.is_last(stage)) {
      next = (group_.approximations[stage.done + stage.levels] = group_.new_signals(stage, stage.levels)).get();
    }

    for (bool writes = leaves || next; writes || !medians.empty(); writes = false) {
      Pass pass{.name = "finding the noise", .work_per_row = 0};
      if (writes && next) pass.outputs.push_back({&next->sink(), stage.block_slicing(group_.packed, stage.levels)});
      for (auto& [level, median] : medians) median.join(pass);
      if (writes && leaves) pass.outputs.push_back(leaves->output());
      group_.run(stage, pass, [&](const Tile& tile, const StageWindow& window, const WindowWork& held) {
        group_.prepare(stage, window, held);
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
      const quantile::Selection& found = median.selection();
      for (Index i = 0; found.finished() && i < group_.count(); ++i)
        group_.signals[i].take_median(stage.done + j, found.values(i), found.count(i));
    }
    std::erase_if(medians, [](const auto& entry) { return entry.second.selection().finished(); });
  }

  void add_energies(const Stage& stage, BlockRecords<double>& leaves, const std::vector<Index>& first_leaf) {
    using Lanes = std::array<double, denoise::sum_lanes>;
    const auto take = [&](Index block, std::span<const double> records, Lanes* by_level) {
      for (int j = 1; j <= stage.levels; ++j) {
        const Range band = stage.at_level(stage.samples_of({block, block + 1}), j);
        for (Index i = 0; i * denoise::leaf_length < band.size(); ++i)
          by_level[j - 1][(band.begin / denoise::leaf_length + i) % denoise::sum_lanes] += records[first_leaf[j] + i];
      }
    };
    const std::vector<double> energies = leaves.reduce_in_order<Lanes>(
        stage.levels, take, [](Lanes& lanes) { return denoise::fold_lanes(lanes.data()); });
    for (Index i = 0; i < group_.count(); ++i)
      std::copy_n(&energies[i * stage.levels], stage.levels, group_.signals[i].energies + stage.done);
  }

  Buffer<double> choose_cutoffs() const {
    std::vector<double> cutoffs;
    for (const LongSignal<Real>& signal : group_.signals) {
      for (int level = 1; level <= group_.cutting.recipe.levels; ++level) {
        const Index length = denoise::band_length(group_.cutting.recipe, group_.work.samples(), level);
        cutoffs.push_back(group_.rule.shrunk.has(level) ? signal.cutoff(group_.rule, level, length) : 0);
      }
    }
    return {group_.device(), cutoffs};
  }

  LongSignals<Real>& group_;
};

}  // namespace

template <class Real>
void analyse(LongSignals<Real>& group) {
  Analysis<Real>(group).run();
}

template void analyse(LongSignals<float>& group);
template void analyse(LongSignals<double>& group);

}  // namespace rankfold::algorithms
