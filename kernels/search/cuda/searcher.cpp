// The GPU's searcher, which picks each tile's route. It starts with the cheapest prefilter, and the probes that one
// fails go on to a finer: int8 codes, float16 codes, local centres. Those that all fail get all their pairs computed.

#include "kernels/search/cuda/costs.hpp"
#include "kernels/search/cuda/rounds.hpp"

namespace rankfold::search {
namespace {

using topk::Precision, topk::QuantisedCodes;

/// Of stored float32 rows: enough for the first small rounds not to count.
constexpr Index tile_bytes = 256 * mebibyte;

/// What int8 saves on this many pairs pays for a survivor, which costs as if its rows were this much longer.
constexpr double pairs_per_survivor = 800;
constexpr double survivor_overhead_dims = 900;
/// Quantising a tile costs what int8 saves on this many probes.
constexpr double codes_as_probes = 1000;
/// A float16 prefilter of fewer nanoseconds leaves int8 too little to save.
constexpr double least_int8_cost = 3e5;
/// An int8 prefilter is given up if it fails more than one probe in this many.
constexpr Index probes_per_failure = 8;
/// Starting on local centres, or on a retry, takes so many nanoseconds. Where rows tie it mostly fails.
constexpr double starting_cost = 7e5, starting_cost_with_ties = 1e7;
/// Where rows tie, a prefilter takes about this many times as long as it should, for the probes that it fails.
/// Few probes have longer lines.
constexpr double failure_factor = 2.5, direct_failure_factor = 1.8;
/// A survivor costs as much as this many pairs do in the dense kernel.
constexpr Index dearer_pairs = 32;

class GpuSearcher final : public Searcher {
 public:
  GpuSearcher(const Gpu& gpu, const Plan& plan, const Vectors& probes) : block_(gpu, plan, probes) {}

  void search(const Vectors& gallery, const Target& target, Scratch scratch) override {
    const GpuTile tile = block_.open(gallery, target, scratch);
    ProbeSet left = block_.open_probes(tile);
    has_failed_trial_ = false;
    if (const auto failed = filter_few_in_crowds(tile, left.count)) {
      left = retry(tile, *failed, {.skips_local_centres = true});
    } else if (prefilter_pays(tile, left.count)) {
      left = plan_.assigns ? assign_best(block_, tile) : prefilter(tile);
    }
    block_.compute_every_pair(tile, left);
    rows_seen_ += tile.stored.count;
  }

  PrefilterCounts counts() const override { return block_.counts; }

 private:
  bool is_worth_trying(const GpuTile& tile) const {
    return tile.stored.count * plan_.dims >= plan_.tuning.least_tried_values;
  }

  std::optional<std::vector<int>> filter_few_in_crowds(const GpuTile& tile, Index probes) {
    const bool may = tile.memory.prefilter && has_few_probes(tile) && plan_.measure != Measure::ip &&
                     tile.vectors.runs.empty() && tile.stored.count >= crowd_sample_rows && is_worth_trying(tile);
    if (!may || probes < plan_.probes || !may_use_local_centres(tile, probes)) return {};
    take_frame(tile);
    return filter_in_sampled_crowds(block_, tile, is_direct(tile));
  }

  /// Against every pair of so many probes.
  bool prefilter_pays(const GpuTile& tile, Index probes) {
    if (!tile.memory.prefilter && !plan_.assigns) return false;
    // Kept codes of the probes, and runs of labels, save more than the costs know of.
    if (plan_.tuning.always_prefilters() || block_.probes.kept_probes || !tile.vectors.runs.empty()) return true;
    const Costs costs(block_, tile);
    const double densely = costs.of_every_pair(probes);
    const auto filtered = [&](bool is_direct) {
      return plan_.assigns ? costs.of_assigning() : costs.of_prefilter(is_direct);
    };
    if (densely < filtered(has_few_probes(tile))) return false;
    if (densely > failure_factor * filtered(false)) return true;
    take_frame(tile);
    if (!block_.frame.is_sparse || has_short_lines(plan_, tile)) return densely > filtered(is_direct(tile));
    return densely > (is_direct(tile) ? direct_failure_factor * filtered(true) : failure_factor * filtered(false));
  }

  /// Once there is a frame.
  bool is_direct(const GpuTile& tile) const {
    return has_few_probes(tile) && (!is_cosine(plan_.measure) || block_.frame.centre_squares == 0);
  }

  bool has_few_probes(const GpuTile& tile) const {
    // A second visit to a short row costs more than its codes do.
    return plan_.probes <= (plan_.dims < 64 ? 1 : 2) * direct_.probes && !tile.vectors.kept &&
           !plan_.tuning.precision && !plan_.assigns && !plan_.retry.centres_on_probes;
  }

  void take_frame(const GpuTile& tile) {
    if (block_.take_frame(tile.vectors, has_few_probes(tile))) is_quantised_ = {};
  }

  /// Returns the probes that are left.
  ProbeSet prefilter(const GpuTile& tile) {
    const Index rows = tile.stored.count;
    take_frame(tile);
    const Costs costs(block_, tile);
    if (!tile.vectors.runs.empty() && may_use_local_centres(tile, plan_.probes)) {
      if (auto left = filter_in_labels(block_, tile, budget(0.75 * costs.of_bounding(plan_.probes))))
        return retry(tile, *left, {.skips_local_centres = true});
    }

    const double entrants =
        static_cast<double>(std::max<Index>(plan_.top, 1) * rows) / static_cast<double>(rows + rows_seen_);
    const bool is_long = tile.vectors.kept || costs.of_bounding(plan_.probes + 256) > least_int8_cost;
    const bool tries_int8 = is_long && !is_direct(tile) && !plan_.retry.skips_int8 && int8_pays(tile, 2 * entrants);
    Precision precision = plan_.tuning.precision.value_or(tries_int8 ? Precision::int8 : Precision::float16);
    for (;; precision = Precision::float16) {
      const ProbeSet left = filter(tile, precision, is_direct(tile));
      const bool is_coarse = precision == Precision::int8, goes_on = is_coarse && left.count == plan_.probes;
      if (left.count == 0 || (!goes_on && !is_worth_starting(tile, left.count))) return left;
      if (may_use_local_centres(tile, left.count)) {
        const double otherwise = is_coarse ? costs.of_bounding(left.count) : costs.of_every_pair(left.count);
        if (auto again = filter_in_crowds(block_, tile, precision, left, budget(0.75 * otherwise)))
          return retry(tile, *again, {.skips_int8 = true, .skips_local_centres = true});
      }
      if (!goes_on)
        return retry(tile, numbers_of(gpu_, left), {.skips_int8 = true, .skips_local_centres = !is_coarse}, is_coarse);
    }
  }

  double budget(double cost) const { return plan_.tuning.prefers_local_centres ? INFINITY : cost; }

  bool is_worth_starting(const GpuTile& tile, Index probes) const {
    return plan_.tuning.prefers_local_centres || Costs(block_, tile).of_every_pair(probes) >
                                                     (block_.frame.is_sparse ? starting_cost_with_ties : starting_cost);
  }

  /// Their members' codes then take the place of the float16 ones.
  bool may_use_local_centres(const GpuTile& tile, Index probes) {
    const bool has_room_for_marks = 64 * tile.memory.prefilter->capacity >= QuantisedCodes::row_multiple;
    if (plan_.retry.skips_local_centres || !has_room_for_marks || direct_.probes == 0 ||
        !is_worth_starting(tile, probes))
      return false;
    is_quantised_[static_cast<int>(Precision::float16)] = false;
    return true;
  }

  /// Fewer probes can have longer lines. Batches of them are tried with those while that pays, or once anyway if the
  /// prefilter `is_finer` too. Returns the rest.
  ProbeSet retry(const GpuTile& tile, std::vector<int> left, Retry how, bool is_finer = false) {
    const Index rows = tile.stored.count, own = tile.memory.prefilter->capacity, slots = plan_.probes * own;
    const Index longest = std::min(rows / dearer_pairs, longest_line);
    // After a trial that every probe failed, no line would be long enough.
    bool pays = is_finer || (longest >= 2 * own && !has_failed_trial_);
    while (pays && !left.empty() && is_worth_starting(tile, std::ssize(left))) {
      const Index count = is_finer ? std::ssize(left) : std::min(std::ssize(left), slots / std::min(longest, 8 * own));
      if (count < std::min<Index>(std::ssize(left), topk::slab_rows)) break;
      const Index capacity = std::max(std::min(slots / count, longest), own);
      const std::optional<Index> computed = block_.retry(tile, std::span(left).last(count), how, capacity);
      pays = computed && *computed < count * rows / 2;
      if (computed) left.resize(left.size() - count);
    }
    if (!left.empty()) gpu_.upload(resident_.failed, left.data(), std::ssize(left) * Index{sizeof(int)});
    return {std::ssize(left), resident_.failed};
  }

  /// With this many survivors for each probe.
  bool int8_pays(const GpuTile& tile, double survivors) const {
    const auto dims = static_cast<double>(plan_.dims);
    const double saved_pairs =
        static_cast<double>(tile.stored.count) * (tile.vectors.kept ? 1 + codes_as_probes / plan_.probes : 1);
    const bool halves_the_work = plan_.dims > topk::slab_row_bytes / 2 || tile.vectors.kept;
    return halves_the_work && survivors * (dims + survivor_overhead_dims) * pairs_per_survivor < saved_pairs * dims;
  }

  const QuantisedCodes& quantised_probes(Precision precision) {
    const auto which = static_cast<std::size_t>(precision);
    if (!std::exchange(is_quantised_[which], true)) {
      quantise(gpu_,
               {block_.frame,
                Side::probes,
                block_.stored,
                &resident_.report->bad_probe,
                {plan_.probes},
                0,
                nullptr,
                resident_.global.terms},
               resident_.codes[which]);
    }
    return resident_.codes[which];
  }

  /// Takes the matches of the probes that it can, and returns the others.
  ProbeSet filter(const GpuTile& tile, Precision precision, bool is_direct) {
    const Index rows = tile.stored.count;
    const QuantisedCodes& probes = quantised_probes(precision);
    const Rounds rounds(block_, tile, {plan_.probes}, probes.bounds);
    open_pruning_thresholds(gpu_, rounds.filtering, probes.rows);
    bool on_trial = !plan_.tuning.precision && (!is_direct || is_worth_trying(tile));
    Sample earlier;
    for (Range places; places.end < rows;) {
      const Index most = is_direct ? rows : round_rows_for(plan_, rows);
      places = rounds.after(places, most);
      topk::RowBounds bounds;
      if (is_direct) {
        prefilter_directly(gpu_, {direct_, rounds.filtering, tile.stored, probes, places, resident_.report});
      } else {
        const QuantisedCodes gallery = block_.quantised_rows(tile, precision, places);
        topk::prefilter(gpu_, probes, gallery, rounds.filtering.survivors);
        bounds = gallery.bounds;
      }
      on_trial &= places.end <= rows / 2;
      const bool judged = on_trial && places.end >= rows / trial_divisor;
      const bool is_counted = judged || (on_trial && precision == Precision::int8 &&
                                         rounds.after(places, most).end >= rows / trial_divisor);
      if (is_counted) block_.clear_counts();
      rounds.tighten(places, bounds, precision, is_counted ? resident_.report : nullptr);
      if (!is_counted) continue;
      const Report report = gpu_.fetch(resident_.report, 1).front();
      const Sample sample{static_cast<double>(places.end),
                          static_cast<double>(report.survivors) / static_cast<double>(plan_.probes)};
      const auto failures = static_cast<Index>(report.failures);
      const bool passes = precision == Precision::float16
                              ? failures < plan_.probes
                              : failures <= plan_.probes / probes_per_failure &&
                                    (!judged || int8_pays(tile, survivors_at_last(rows, earlier, sample)));
      has_failed_trial_ = !passes && precision == Precision::float16;
      if (!passes) return {plan_.probes};
      earlier = sample;
      on_trial = !judged;
    }
    block_.clear_counts();
    const ProbeSet left{static_cast<Index>(rounds.finish().failures), resident_.failed};
    block_.counts.bounded[static_cast<int>(precision)] += (plan_.probes - left.count) * rows;
    return left;
  }

  /// A probe's survivors among so many rows.
  struct Sample {
    double rows = 0, survivors = 0;
  };

  /// They grow as a power of the rows: the first, for a threshold or where rows tie.
  double survivors_at_last(Index rows, Sample earlier, Sample latest) const {
    const bool is_measured = plan_.top > 0 && earlier.survivors > 0 && latest.survivors > 0;
    const double power = is_measured
                             ? std::log(latest.survivors / earlier.survivors) / std::log(latest.rows / earlier.rows)
                             : plan_.top == 0;
    return latest.survivors * std::pow(static_cast<double>(rows) / latest.rows, std::clamp(power, 0.0, 1.0));
  }

  ProbeBlock block_;
  const Gpu& gpu_ = block_.gpu;
  const Plan& plan_ = block_.plan;
  const Resident& resident_ = block_.resident;
  DirectShape direct_ = direct_shape(gpu_, plan_.probes, plan_.dims);
  std::array<bool, 2> is_quantised_{};
  Index rows_seen_ = 0;
  /// Whether this tile's float16 prefilter did.
  bool has_failed_trial_ = false;
};

}  // namespace

topk::Footprint footprint(const Gpu& /*gpu*/, const Plan& plan, Index tile_rows) {
  const Index streamed = std::max(tile_bytes / (4 * plan.dims), 4 * plan.top * plan.tuning.rows_per_place);
  // With nothing to copy, a tile should be as large as a second allows: its rounds raise the pruning thresholds at less
  // cost than tiles.
  const auto in_a_second = static_cast<Index>(3e14 / static_cast<double>((plan.probes + 2000) * (plan.dims + 256)));
  return {.resident_bytes = topk::bytes_for<Resident>(plan),
          .scratch_bytes = TileMemory(plan, tile_rows, Scratch()).bytes,
          .preferred_rows = std::clamp<Index>(streamed, QuantisedCodes::row_multiple, most_tile_rows),
          .granule = plan.assigns ? QuantisedCodes::row_multiple : plan.tuning.least_prefiltered_rows,
          .preferred_rows_in_place = std::clamp<Index>(in_a_second, QuantisedCodes::row_multiple, most_tile_rows)};
}

std::unique_ptr<Searcher> make_searcher(const Gpu& gpu, const Plan& plan, const Vectors& probes) {
  return std::make_unique<GpuSearcher>(gpu, plan, probes);
}

}  // namespace rankfold::search
