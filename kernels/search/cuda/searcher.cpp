// The GPU's searcher. A tile goes through the int8 prefilter or, if too many pairs survive that, through the float16
// one. Probes for which both fail get all their pairs computed.

#include <numeric>

#include "kernels/search/common.hpp"
#include "kernels/search/cuda/memory.hpp"
#include "kernels/search/cuda/steps.hpp"
#include "kernels/search/filtered.hpp"

namespace rankfold::search {
namespace {

using topk::Precision, topk::QuantisedCodes;

/// Rows are prefiltered in rounds, between which the pruning thresholds rise. Each makes the rows seen this many times
/// as many.
constexpr Index round_growth = 4;
/// Of stored float32 rows: enough for the first small rounds not to count.
constexpr Index tile_bytes = 256 * mebibyte;

/// A prefilter is judged on this share of a tile.
constexpr Index trial_divisor = 16;
/// What int8 saves on this many pairs pays for a survivor, which costs as if its rows were this much longer.
constexpr double pairs_per_survivor = 800;
constexpr double survivor_overhead_dims = 900;
/// Quantising a tile costs what int8 saves on this many probes.
constexpr double codes_as_probes = 1700;
/// A second prefilter costs about as much as all the pairs of one probe in this many.
constexpr Index probes_per_failure = 32;

/// A survivor costs as much as this many pairs do in the dense kernel.
constexpr Index pairs_per_scattered_pair = 32;
constexpr Index longest_line = 8192, least_batch = 128;

/// The golden ratio spreads any run of places evenly over the rows.
Shuffle shuffle_of(Index rows) {
  auto stride = static_cast<Index>(0.6180339887498949 * static_cast<double>(rows));
  while (std::gcd(stride, rows) != 1) ++stride;
  return {rows, stride};
}

/// The rank among the rows seen that the tile's `top` best all but surely do not reach: their number there is binomial.
Index safe_rank(Index top, Index seen, Index rows) {
  const double expected = static_cast<double>(top * seen) / static_cast<double>(rows);
  return std::min(top, static_cast<Index>(expected + 5.5 * std::sqrt(expected)) + 6);
}

Report fetch(const Gpu& gpu, const Report* report) {
  Report fetched;
  gpu.download(&fetched, report, sizeof(fetched));
  return fetched;
}

void clear_counts(const Gpu& gpu, Report* report) {
  gpu.set_bytes(&report->survivors, 0, sizeof(Report) - offsetof(Report, survivors));
}

void clear(const Gpu& gpu, Report* report) {
  gpu.set_bytes(report, 0xff, offsetof(Report, survivors));
  clear_counts(gpu, report);
}

void require_finite(const Report& report, const Vectors& vectors) {
  if (report.bad_row != Report::none) reject_values(vectors, static_cast<Index>(report.bad_row));
}

class GpuSearcher final : public Searcher {
 public:
  GpuSearcher(const Gpu& gpu, const Plan& plan, const Vectors& probes)
      : gpu_(gpu),
        plan_(plan),
        probes_(probes),
        block_(gpu, topk::bytes_for<Resident>(plan)),
        memory_(block_),
        resident_(plan, memory_),
        stored_probes_{probes.values, probes.dtype, plan.probes, plan.dims} {
    double* units = is_scaled(plan.measure, probes.dtype) ? resident_.units : nullptr;
    clear(gpu, resident_.report);
    if (plan.assigns && !units) return;  // they are many, and are checked as they are quantised
    inspect(gpu, stored_probes_, units, resident_.report);
    require_finite(fetch(gpu, resident_.report), probes);
    stored_probes_.units = units;
  }

  void search(const Vectors& gallery, const Target& target, Scratch scratch) override {
    const Index rows = gallery.rows.size();
    Tile tile{gallery,
              target,
              {plan_, rows, scratch},
              selection_for(plan_, probes_, gallery),
              {gallery.values, gallery.dtype, rows, plan_.dims}};
    if (tile.memory.prefilter) take_frame(gallery);
    if (plan_.assigns) {
      quantised_probes(Precision::float16);
      require_finite(fetch(gpu_, resident_.report), probes_);
    }
    const bool scaled = is_scaled(plan_.measure, gallery.dtype);
    if (!gallery.kept && (scaled || !tile.memory.prefilter))
      inspect(gpu_, tile.stored, scaled ? tile.memory.units : nullptr, resident_.report);
    if (scaled) tile.stored.units = gallery.kept ? gallery.kept->units : tile.memory.units;

    ProbeSet left{plan_.probes};
    if (plan_.assigns) {
      left = assign_best(tile);
    } else if (tile.memory.prefilter) {
      const Precision first = plan_.tuning.precision.value_or(
          int8_pays(tile, 2 * expected_entrants(rows)) ? Precision::int8 : Precision::float16);
      left = filter(tile, first, left, resident_.failed);
      if (first == Precision::int8 && left.count > plan_.probes / probes_per_failure)
        left = filter(tile, Precision::float16, left, resident_.failed_again);
      // After a trial that every probe failed, no line would be long enough.
      if (left.count > plan_.probes / probes_per_failure && !has_failed_trial_)
        left = search_in_longer_lines(tile, left, scratch);
    }
    for (Index first = 0, step = dense_probes_for(plan_); first < left.count; first += step)
      compute_every_pair(tile, {std::min(step, left.count - first), left.list + first});
    rows_seen_ += rows;
  }

  PrefilterCounts counts() const override { return counts_; }

 private:
  struct Tile {
    const Vectors& vectors;
    const Target& target;
    TileMemory memory;
    topk::Selection selection;
    Stored stored;
  };

  double expected_entrants(Index rows) const {
    return static_cast<double>(plan_.top * rows) / static_cast<double>(rows + rows_seen_);
  }

  /// With this many survivors for each probe.
  bool int8_pays(const Tile& tile, double survivors) const {
    const auto dims = static_cast<double>(plan_.dims);
    const double saved_pairs =
        static_cast<double>(tile.stored.count) * (tile.vectors.kept ? 1 + codes_as_probes / plan_.probes : 1);
    const bool halves_the_work = plan_.dims > topk::slab_row_bytes / 2 || tile.vectors.kept;
    return halves_the_work && survivors * (dims + survivor_overhead_dims) * pairs_per_survivor < saved_pairs * dims;
  }

  void take_frame(const Vectors& gallery) {
    if (serves(frame_, gallery)) return;
    frame_ = frame_for(gpu_, plan_, gallery, resident_.centre);
    is_quantised_ = {};
  }

  const QuantisedCodes& quantised_probes(Precision precision) {
    const auto which = static_cast<std::size_t>(precision);
    if (!std::exchange(is_quantised_[which], true)) {
      quantise(gpu_, {frame_, Side::probes, stored_probes_, {plan_.probes}, 0, resident_.terms}, resident_.codes[which],
               resident_.report);
    }
    return resident_.codes[which];
  }

  QuantisedCodes quantised_rows(const Tile& tile, Precision precision, Shuffle order, Range places) const {
    if (tile.vectors.kept && precision == Precision::int8) return tile.vectors.kept->codes.part(places);
    Scratch room = tile.memory.prefilter->for_codes;
    const QuantisedCodes rows(precision, places.size(), plan_.dims, room);
    quantise(gpu_, {frame_, Side::gallery, tile.stored, order, places.begin}, rows, resident_.report);
    return rows;
  }

  Filtering filtering_of(const Tile& tile, const QuantisedCodes& probes, ProbeSet open, Shuffle order) const {
    const PrefilterRoom& room = *tile.memory.prefilter;
    return {frame_,
            tile.selection,
            tile.target.lists,
            tile.vectors.rows.begin,
            order,
            open,
            probes.bounds,
            resident_.terms,
            {resident_.pruning_thresholds, resident_.counts, room.rows, room.uppers, room.capacity, plan_.assigns},
            resident_.tightened,
            room.likely,
            room.keys};
  }

  /// In one round. Returns the probes that it could not settle.
  ProbeSet assign_best(const Tile& tile) {
    const Index rows = tile.stored.count;
    const QuantisedCodes& probes = quantised_probes(Precision::float16);
    const Filtering filtering = filtering_of(tile, probes, {plan_.probes}, {rows});
    open_pruning_thresholds(gpu_, filtering, probes.rows);
    topk::prefilter(gpu_, probes, quantised_rows(tile, Precision::float16, filtering.order, {0, rows}),
                    filtering.survivors);
    clear_counts(gpu_, resident_.report);
    assign(gpu_, filtering, stored_probes_, tile.stored, resident_.failed, resident_.report);
    const auto failures = static_cast<Index>(checked_report(tile).failures);
    counts_.bounded[static_cast<int>(Precision::float16)] += (plan_.probes - failures) * rows;
    return {failures, resident_.failed};
  }

  /// Takes the matches of those open probes that it can, and returns the others.
  ProbeSet filter(const Tile& tile, Precision precision, ProbeSet open, int* failed) {
    const Index rows = tile.stored.count;
    const PrefilterRoom& room = *tile.memory.prefilter;
    const QuantisedCodes& probes = quantised_probes(precision);
    const Filtering filtering = filtering_of(tile, probes, open, shuffle_of(rows));
    open_pruning_thresholds(gpu_, filtering, probes.rows);
    bool on_trial = !plan_.tuning.precision;
    // A threshold needs no small rounds to set its pruning thresholds.
    const Index first_round = round_up(plan_.top > 0 ? 1 : ceil_div(rows, trial_divisor), QuantisedCodes::row_multiple);
    for (Range places; places.end < rows;) {
      const Index size =
          std::min(places.end > 0 ? places.end * (round_growth - 1) : first_round, round_rows_for(plan_, rows));
      places = {places.end, std::min(places.end + size, rows)};
      const QuantisedCodes gallery = quantised_rows(tile, precision, filtering.order, places);
      topk::prefilter(gpu_, probes, gallery, filtering.survivors);
      const Round round{places.begin, gallery.bounds, safe_rank(plan_.top, places.end, rows), precision};
      const bool judged = on_trial && places.end >= rows / trial_divisor && places.end <= rows / 2;
      if (judged) clear_counts(gpu_, resident_.report);
      tighten(gpu_, filtering, round, judged ? resident_.report : nullptr);
      has_failed_trial_ = judged && !passes_trial(tile, precision, open, round, places.end);
      if (has_failed_trial_) return open;
      on_trial &= !judged;
    }
    compute_survivors(gpu_, filtering, stored_probes_, tile.stored);
    clear_counts(gpu_, resident_.report);
    confirm(gpu_, filtering, failed, resident_.report);
    take(tile, {.scores = filtering.keys,
                .pitch = room.capacity,
                .count = room.capacity,
                .counts = resident_.counts,
                .first_row = filtering.first_row,
                .rows = room.rows});
    const Report report = checked_report(tile);
    const ProbeSet left{static_cast<Index>(report.failures), failed};
    counts_.bounded[static_cast<int>(precision)] += (open.count - left.count) * rows;
    counts_.computed += static_cast<Index>(report.survivors);
    return left;
  }

  bool passes_trial(const Tile& tile, Precision precision, ProbeSet open, const Round& round, Index seen) const {
    const Report report = fetch(gpu_, resident_.report);
    if (precision == Precision::float16) {
      if (static_cast<Index>(report.failures) < open.count) return true;
      inspect(gpu_, tile.stored, nullptr, resident_.report);  // no codes will now check the other rows
      return false;
    }
    const double growth =
        plan_.top > 0 ? static_cast<double>(plan_.top) / round.rank : static_cast<double>(tile.stored.count) / seen;
    return static_cast<Index>(report.failures) <= plan_.probes / probes_per_failure &&
           int8_pays(tile, static_cast<double>(report.survivors) / plan_.probes * growth);
  }

  /// For probes with many near ties: batches of them share the tables. Returns those that it gave up before trying.
  ProbeSet search_in_longer_lines(const Tile& tile, ProbeSet chosen, Scratch scratch) {
    const Index rows = tile.stored.count, capacity = std::min(rows / pairs_per_scattered_pair, longest_line);
    const Index batch = plan_.probes * tile.memory.prefilter->capacity / std::max<Index>(capacity, 1);
    if (plan_.tuning.capacity > 0 || capacity < 2 * tile.memory.prefilter->capacity || batch < least_batch)
      return chosen;
    std::vector<int> listed(chosen.count);
    std::iota(listed.begin(), listed.end(), 0);
    if (chosen.list) listed = gpu_.fetch(chosen.list, chosen.count);
    Plan plan = plan_;
    plan.tuning.capacity = capacity;
    plan.tuning.precision = Precision::float16;
    Index done = 0;
    for (bool pays = true; pays && done < chosen.count; done += plan.probes) {
      plan.probes = std::min(batch, chosen.count - done);
      const std::vector<Index> places(listed.begin() + done, listed.begin() + done + plan.probes);
      const Index computed =
          search_some_probes(gpu_, plan, probes_, places, tile.vectors, tile.target, scratch).computed;
      counts_.computed += computed;
      pays = computed < plan.probes * rows / 2;
    }
    listed.erase(listed.begin(), listed.begin() + done);
    gpu_.upload(resident_.failed, listed.data(), std::ssize(listed) * Index{sizeof(int)});
    return {std::ssize(listed), resident_.failed};
  }

  void compute_every_pair(const Tile& tile, ProbeSet chosen) {
    const DenseRoom& room = *tile.memory.dense;
    const Stored& all = tile.stored;
    const Index most = std::min(room.rows, tile.memory.dense_slots / chosen.count);
    const Index at_once = dense_rows_at_once(gpu_, chosen.count, most);
    arrange_probes(gpu_, stored_probes_, chosen, room);
    for (Index first = 0; first < all.count; first += at_once) {
      const Stored some{static_cast<const std::byte*>(all.values) + first * all.dims * size_of(all.dtype), all.dtype,
                        std::min(at_once, all.count - first), all.dims, all.units ? all.units + first : nullptr};
      topk::Offers offers = compute_all(gpu_, plan_.measure, chosen, some, room, tile.memory.dense_keys);
      offers.first_row = tile.vectors.rows.begin + first;
      take(tile, offers);
    }
    checked_report(tile);
    counts_.computed += chosen.count * all.count;
  }

  void take(const Tile& tile, const topk::Offers& offers) const {
    if (!is_cosine(plan_.measure) && (probes_.dtype == DType::float64 || tile.stored.dtype == DType::float64)) {
      find_overflow(gpu_, tile.selection, offers, plan_.probes, tile.vectors.rows, resident_.report);
    }
    if (plan_.top > 0) return keep_best(gpu_, tile.selection, offers, tile.target.lists, tile.memory.sorting);
    take_pairs(gpu_, plan_.measure, tile.selection, offers, plan_.probes, tile.target.pairs);
  }

  Report checked_report(const Tile& tile) const {
    const Report report = fetch(gpu_, resident_.report);
    require_finite(report, tile.vectors);
    const auto pair = static_cast<Index>(report.overflow);
    if (report.overflow != Report::none)
      reject_overflow(probes_, pair / tile.stored.count, tile.vectors, pair % tile.stored.count);
    return report;
  }

  const Gpu& gpu_;
  Plan plan_;
  Vectors probes_;
  Buffer<std::byte> block_;
  Scratch memory_;
  Resident resident_;
  Stored stored_probes_;
  Frame frame_;
  std::array<bool, 2> is_quantised_{};
  Index rows_seen_ = 0;
  /// Whether the latest prefilter did.
  bool has_failed_trial_ = false;
  PrefilterCounts counts_;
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

KeptCodes keep_codes(const Gpu& gpu, Measure measure, Index dims, const Vectors& gallery) {
  KeptCodes kept = begin_kept_codes(gpu, Precision::int8, measure, dims, gallery);
  const Stored rows{gallery.values, gallery.dtype, kept.rows, dims, kept.units};
  Buffer<Report> report(gpu, 1);
  clear(gpu, report.data());
  if (kept.units) inspect(gpu, rows, kept.units, report.data());
  quantise(gpu, {kept.frame, Side::gallery, rows, shuffle_of(kept.rows)}, kept.codes, report.data());
  require_finite(fetch(gpu, report.data()), gallery);
  return kept;
}

}  // namespace rankfold::search
