// Many probes, each to its best of few rows. The rows' codes stay, and the probes stream past them in one round.

#include "kernels/search/cuda/costs.hpp"

namespace rankfold::search {
namespace {

using topk::Precision, topk::QuantisedCodes;

/// What int8 saves on this many rows pays for one more pair to compute, and on this many probes for one that fails.
constexpr Index rows_per_survivor = 800, probes_per_failure = 40;
/// A float16 prefilter of fewer nanoseconds saves too little by int8 to risk a trial.
constexpr double least_tried_cost = 1e6;
/// The leaders' filter is tried on up to so many rows, and may fail one in so many probes.
constexpr Index most_leader_rows = 8192, probes_per_leader_failure = 64;

void quantise_probes(const ProbeBlock& block, Range some, const QuantisedCodes& into, double* terms,
                     bool keeps_padding = false) {
  QuantiseTask task{block.frame, Side::probes, block.stored, &block.resident.report->bad_probe, {some.end}, some.begin};
  task.terms = terms;
  task.keeps_padding = keeps_padding;
  quantise(block.gpu, task, into);
}

/// It fits float16 codes of rows 500 times as long as usual. Its product with a probe's scale is exact.
float common_scale(const Frame& frame) {
  return std::ldexp(1.0F, std::clamp(std::ilogb(frame.usual_length) - 5, -50, 15));
}

/// Once an earlier search has found their precision.
void keep_probes(ProbeBlock& block, const GpuTile& tile, KeptProbes& kept) {
  const Plan& plan = block.plan;
  const auto lay_out = [&](Scratch memory) {
    kept.codes = {kept.precision.value(), plan.probes, plan.dims, memory};
    kept.terms = memory.take<double>(plan.probes);
    auto* centre = memory.take<double>(plan.dims);
    return std::pair(centre, memory.used());
  };
  kept.memory = {block.gpu, lay_out({}).second};
  block.frame = kept.frame = frame_for(block.gpu, plan, tile.vectors, lay_out(Scratch(kept.memory)).first);
  quantise_probes(block, {0, plan.probes}, kept.codes, kept.terms);
}

/// Some probes meet all the rows.
void assign_some(ProbeBlock& block, const GpuTile& tile, Range some, const QuantisedCodes& gallery,
                 const KeptProbes* kept, bool by_leaders, bool keeps_padding = false) {
  const AssignRoom& room = *tile.memory.assigning;
  const Index rows = tile.stored.count;
  const QuantisedCodes probes = kept ? kept->codes.part(some) : room.probe_codes.codes(gallery.precision, some.size());
  if (!kept) quantise_probes(block, some, probes, room.terms, keeps_padding);
  Filtering filtering{block.frame,
                      tile.selection,
                      tile.target.lists.of(some.begin),
                      tile.vectors.rows.begin,
                      {rows},
                      {some.size()},
                      probes.bounds,
                      kept ? kept->terms + some.begin : room.terms,
                      room.survivors};
  filtering.keys = room.keys;
  if (by_leaders) {
    filtering.survivors.capacity = room.leader_capacity;
    filtering.survivors.leader_rows = static_cast<int>(rows);
    filtering.survivors.leader_bytes = static_cast<int>(2 * block.plan.dims);
    filtering.survivors.leader_scale = common_scale(block.frame);
  }
  open_pruning_thresholds(block.gpu, filtering, probes.rows);
  topk::prefilter(block.gpu, probes, gallery, filtering.survivors);
  assign(block.gpu, {filtering, some.begin, block.stored, tile.stored, block.plan.wants_keys, room.undecided,
                     block.resident.failed, block.resident.report});
  block.counts.bounded[static_cast<int>(gallery.precision)] += some.size() * rows;
}

QuantisedCodes quantise_rows(const ProbeBlock& block, const GpuTile& tile, Precision precision, float least_scale = 0) {
  const QuantisedCodes codes = tile.memory.assigning->row_codes.codes(precision, tile.stored.count);
  QuantiseTask task{block.frame, Side::gallery, tile.stored, &block.resident.report->bad_row, {tile.stored.count}};
  task.least_scale = least_scale;
  quantise(block.gpu, task, codes);
  return codes;
}

/// The probes that a GPU prefilters at one time.
Index wave_of(const Gpu& gpu) {
  return round_up(Index{gpu.info().multiprocessors} * topk::slab_rows, QuantisedCodes::row_multiple);
}

/// Whole waves, unless they are the last.
Range after(const ProbeBlock& block, Range some, Index most) {
  const Index wave = wave_of(block.gpu), left = block.plan.probes - some.end;
  return {some.end, some.end + (left <= most ? left : most > wave ? most / wave * wave : most)};
}

void start_again(ProbeBlock& block, const GpuTile& tile, const PrefilterCounts& earlier) {
  if (!block.plan.wants_keys) topk::clear(block.gpu, tile.target.lists);
  block.clear_counts();
  block.counts = earlier;
}

/// Returns nothing if it fails too many probes, which it sees after the first ones or at the end.
std::optional<Report> try_leaders(ProbeBlock& block, const GpuTile& tile, const KeptProbes* kept) {
  const QuantisedCodes gallery = quantise_rows(block, tile, Precision::float16, common_scale(block.frame));
  const PrefilterCounts earlier = block.counts;
  Index padded_probes = 0;
  for (Range some;;) {
    some = after(block, some, tile.memory.assigning->probes);
    assign_some(block, tile, some, gallery, kept, true, some.size() <= padded_probes);
    padded_probes = std::max(padded_probes, some.size());
    if (some.begin > 0 && some.end < block.plan.probes) continue;
    const Report report = block.checked_report(tile);
    if (static_cast<Index>(report.failures) * probes_per_leader_failure > some.end) break;
    if (some.end == block.plan.probes) return report;
  }
  start_again(block, tile, earlier);
  return {};
}

/// A precision that is `on_trial` gives way to float16 if its first wave shows that to be cheaper.
Report take_lines(ProbeBlock& block, const GpuTile& tile, const KeptProbes* kept, Precision& precision, bool on_trial) {
  const Index rows = tile.stored.count, most = tile.memory.assigning->line_probes;
  QuantisedCodes gallery = quantise_rows(block, tile, precision);
  const PrefilterCounts earlier = block.counts;
  for (Range some; some.end < block.plan.probes;) {
    some = after(block, some, on_trial ? std::min(wave_of(block.gpu), most) : most);
    assign_some(block, tile, some, gallery, kept, false);
    if (!std::exchange(on_trial, false)) continue;
    const Report trial = block.checked_report(tile);
    const Index more = static_cast<Index>(trial.survivors) - (block.plan.wants_keys ? some.size() : 0);
    const Index of_failures = static_cast<Index>(trial.failures) * probes_per_failure;
    if (more * rows_per_survivor + of_failures * rows <= some.size() * rows) continue;
    gallery = quantise_rows(block, tile, precision = Precision::float16);
    if (of_failures <= 2 * some.size()) continue;
    start_again(block, tile, earlier);
    some = {};
  }
  return block.checked_report(tile);
}

}  // namespace

ProbeSet assign_best(ProbeBlock& block, const GpuTile& tile) {
  const Plan& plan = block.plan;
  const Index rows = tile.stored.count;
  KeptProbes* room = block.probes.kept_probes;
  KeptProbes* kept = room && room->precision ? room : nullptr;
  if (kept && kept->memory.size() == 0) keep_probes(block, tile, *kept);
  if (kept) block.frame = kept->frame;
  block.take_frame(tile.vectors);
  block.clear_counts();

  const std::optional<Precision> given = kept ? kept->precision : plan.tuning.precision;
  const bool is_long =
      room || plan.tuning.always_prefilters() || Costs(block, tile).of_bounding(plan.probes) > least_tried_cost;
  const bool on_trial = !given && plan.dims > topk::slab_row_bytes && rows >= rows_per_survivor && is_long;
  Precision precision = given.value_or(on_trial ? Precision::int8 : Precision::float16);
  const bool tries_leaders = precision == Precision::float16 && rows <= most_leader_rows && may_try_leaders(plan) &&
                             (!room || room->tries_leaders);
  const std::optional<Report> of_leaders = tries_leaders ? try_leaders(block, tile, kept) : std::nullopt;
  const Report report = of_leaders ? *of_leaders : take_lines(block, tile, kept, precision, on_trial);
  if (room) {
    room->precision = precision;
    room->tries_leaders = of_leaders.has_value();
  }
  block.counts.computed += static_cast<Index>(report.survivors);
  return {static_cast<Index>(report.failures), block.resident.failed};
}

}  // namespace rankfold::search
