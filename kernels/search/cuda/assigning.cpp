// Many probes, each to its best of few rows. The rows' codes stay, and the probes stream past them in one round.

#include "kernels/search/cuda/block.hpp"

namespace rankfold::search {
namespace {

using topk::Precision, topk::QuantisedCodes;

/// What int8 saves on this many rows pays for one more pair to compute, and on this many probes for one that fails.
constexpr Index rows_per_survivor = 800, probes_per_failure = 40;

void quantise_probes(const ProbeBlock& block, Range some, const QuantisedCodes& into, double* terms) {
  quantise(block.gpu,
           {block.frame,
            Side::probes,
            block.stored,
            &block.resident.report->bad_probe,
            {some.end},
            some.begin,
            nullptr,
            terms},
           into);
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

}  // namespace

ProbeSet assign_best(ProbeBlock& block, const GpuTile& tile) {
  const Gpu& gpu = block.gpu;
  const Plan& plan = block.plan;
  const AssignRoom& room = *tile.memory.assigning;
  Report* report = block.resident.report;
  const Index rows = tile.stored.count;
  KeptProbes* kept = block.probes.kept_probes;
  const bool is_kept = kept && kept->precision;
  if (is_kept && kept->memory.size() == 0) keep_probes(block, tile, *kept);
  if (is_kept) block.frame = kept->frame;
  block.take_frame(tile.vectors);
  block.clear_counts();

  const std::optional<Precision> given = is_kept ? kept->precision : plan.tuning.precision;
  bool on_trial = !given && plan.dims > topk::slab_row_bytes && rows >= rows_per_survivor;
  Precision precision = given.value_or(on_trial ? Precision::int8 : Precision::float16);
  const Index wave = round_up(Index{gpu.info().multiprocessors} * topk::slab_rows, QuantisedCodes::row_multiple);
  const Index step = room.probes > wave && room.probes < plan.probes ? room.probes / wave * wave : room.probes;
  std::optional<QuantisedCodes> gallery;
  for (Range some; some.end < plan.probes;) {
    some = {some.end, std::min(some.end + (on_trial ? std::min(wave, step) : step), plan.probes)};
    if (!gallery || gallery->precision != precision) {
      gallery = room.row_codes.codes(precision, rows);
      quantise(gpu, {block.frame, Side::gallery, tile.stored, &report->bad_row, {rows}}, *gallery);
    }
    const QuantisedCodes probes = is_kept ? kept->codes.part(some) : room.probe_codes.codes(precision, some.size());
    if (!is_kept) quantise_probes(block, some, probes, room.terms);
    Filtering filtering{block.frame,
                        tile.selection,
                        tile.target.lists.of(some.begin),
                        tile.vectors.rows.begin,
                        {rows},
                        {some.size()},
                        probes.bounds,
                        is_kept ? kept->terms + some.begin : room.terms,
                        room.survivors};
    filtering.keys = room.keys;
    open_pruning_thresholds(gpu, filtering, probes.rows);
    topk::prefilter(gpu, probes, *gallery, room.survivors);
    assign(gpu, {filtering, some.begin, block.stored, tile.stored, plan.wants_keys, room.undecided,
                 block.resident.failed, report});
    block.counts.bounded[static_cast<int>(precision)] += some.size() * rows;
    if (!std::exchange(on_trial, false) || some.end == plan.probes) continue;
    const Report trial = block.checked_report(tile);
    const Index more = static_cast<Index>(trial.survivors) - (plan.wants_keys ? some.size() : 0);
    if (more * rows_per_survivor + static_cast<Index>(trial.failures) * probes_per_failure * rows > some.size() * rows)
      precision = Precision::float16;
  }
  const Report last = block.checked_report(tile);
  if (kept) kept->precision = precision;
  block.counts.computed += static_cast<Index>(last.survivors);
  return {static_cast<Index>(last.failures), block.resident.failed};
}

}  // namespace rankfold::search
