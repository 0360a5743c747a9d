// Many probes, each to its best of few rows. The rows' codes stay, and the probes stream past them in one round.

#include "kernels/search/cuda/block.hpp"

namespace rankfold::search {

ProbeSet assign_best(ProbeBlock& block, const GpuTile& tile) {
  using topk::Precision;
  const Gpu& gpu = block.gpu;
  const Plan& plan = block.plan;
  const AssignRoom& room = *tile.memory.assigning;
  Report* report = block.resident.report;
  const Index rows = tile.stored.count;
  block.take_frame(tile.vectors);
  block.clear_counts();

  // What int8 saves on this many rows pays for one more pair to compute, and on this many probes for one that fails.
  constexpr Index rows_per_survivor = 800, probes_per_failure = 40;
  bool on_trial = !plan.tuning.precision && plan.dims > topk::slab_row_bytes && rows >= rows_per_survivor;
  Precision precision = plan.tuning.precision.value_or(on_trial ? Precision::int8 : Precision::float16);
  const Index wave = gpu.info().multiprocessors * topk::slab_rows;
  const Index step = room.probes > wave && room.probes < plan.probes ? room.probes / wave * wave : room.probes;
  std::optional<topk::QuantisedCodes> gallery;
  for (Range some; some.end < plan.probes;) {
    some = {some.end, std::min(some.end + (on_trial ? std::min(wave, step) : step), plan.probes)};
    if (!gallery || gallery->precision != precision) {
      gallery = room.row_codes.codes(precision, rows);
      quantise(gpu, {block.frame, Side::gallery, tile.stored, &report->bad_row, {rows}}, *gallery);
    }
    const topk::QuantisedCodes probes = room.probe_codes.codes(precision, some.size());
    quantise(gpu,
             {block.frame, Side::probes, block.stored, &report->bad_probe, {some.end}, some.begin, nullptr, room.terms},
             probes);
    const Filtering filtering{block.frame,
                              tile.selection,
                              tile.target.lists.of(some.begin),
                              tile.vectors.rows.begin,
                              {rows},
                              {some.size()},
                              probes.bounds,
                              room.terms,
                              room.survivors};
    open_pruning_thresholds(gpu, filtering, probes.rows);
    topk::prefilter(gpu, probes, *gallery, room.survivors);
    assign(gpu, filtering, some.begin, block.stored, tile.stored, plan.wants_keys, block.resident.failed, report);
    block.counts.bounded[static_cast<int>(precision)] += some.size() * rows;
    if (!std::exchange(on_trial, false) || some.end == plan.probes) continue;
    const Report trial = block.checked_report(tile);
    const Index more = static_cast<Index>(trial.survivors) - (plan.wants_keys ? some.size() : 0);
    if (more * rows_per_survivor + static_cast<Index>(trial.failures) * probes_per_failure * rows > some.size() * rows)
      precision = Precision::float16;
  }
  const Report last = block.checked_report(tile);
  block.counts.computed += static_cast<Index>(last.survivors);
  return {static_cast<Index>(last.failures), block.resident.failed};
}

}  // namespace rankfold::search
