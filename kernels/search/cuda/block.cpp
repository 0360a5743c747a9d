#include "kernels/search/cuda/block.hpp"

#include <numeric>

#include "kernels/search/filtered.hpp"

namespace rankfold::search {
namespace {

/// With fewer products, panels take longer to set up than they save.
constexpr Index least_panel_work = Index{1} << 27;

Resident resident_in(Buffer<std::byte>& block, const Plan& plan) {
  Scratch memory(block);
  return {plan, memory};
}

void require_finite(unsigned long long bad_row, const Vectors& vectors) {
  if (bad_row != Report::none) reject_values(vectors, static_cast<Index>(bad_row));
}

/// The golden ratio spreads any run of places evenly over the rows.
Shuffle shuffle_of(Index rows) {
  auto stride = static_cast<Index>(0.6180339887498949 * static_cast<double>(rows));
  while (std::gcd(stride, rows) != 1) ++stride;
  return {rows, stride};
}

}  // namespace

std::vector<int> numbers_of(const Gpu& gpu, ProbeSet probes) {
  if (probes.list) return gpu.fetch(probes.list, probes.count);
  std::vector<int> all(probes.count);
  std::iota(all.begin(), all.end(), probes.first);
  return all;
}

ProbeBlock::ProbeBlock(const Gpu& device, const Plan& wanted, const Vectors& vectors)
    : gpu(device),
      plan(wanted),
      probes(vectors),
      memory(gpu, topk::bytes_for<Resident>(plan)),
      resident(resident_in(memory, plan)),
      stored{probes.values, probes.dtype, plan.probes, plan.dims} {
  double* units = is_scaled(plan.measure, probes.dtype) ? resident.units : nullptr;
  gpu.set_bytes(resident.report, 0xff, offsetof(Report, survivors));
  // Those that are assigned are many, and are checked as they are quantised.
  if (!plan.assigns || units) inspect(gpu, stored, units, &resident.report->bad_probe);
  stored.units = units;
}

GpuTile ProbeBlock::open(const Vectors& gallery, const Target& target, Scratch scratch) const {
  const Index rows = gallery.rows.size();
  GpuTile tile{gallery,
               target,
               scratch,
               {plan, rows, scratch},
               selection_for(plan, probes, gallery),
               {gallery.values, gallery.dtype, rows, plan.dims},
               shuffle_of(rows)};
  const bool scaled = is_scaled(plan.measure, gallery.dtype);
  if (!gallery.kept && (scaled || !(tile.memory.prefilter || plan.assigns)))
    inspect(gpu, tile.stored, scaled ? tile.memory.units : nullptr, &resident.report->bad_row);
  if (scaled) tile.stored.units = gallery.kept ? gallery.kept->units : tile.memory.units;
  return tile;
}

bool ProbeBlock::take_frame(const Vectors& gallery, bool reads_once) {
  if (serves(frame, gallery)) return false;
  frame = frame_for(gpu, plan, plan.retry.centres_on_probes ? probes : gallery, resident.centre, reads_once);
  return true;
}

topk::QuantisedCodes ProbeBlock::quantised_rows(const GpuTile& tile, topk::Precision precision, Range places,
                                                double* factors) const {
  if (tile.vectors.kept && precision == topk::Precision::int8 && !factors) return tile.vectors.kept->codes.part(places);
  const topk::QuantisedCodes rows = tile.memory.prefilter->row_codes.codes(precision, places.size());
  quantise(gpu,
           {frame, Side::gallery, tile.stored, &resident.report->bad_row, tile.order, places.begin, nullptr, nullptr,
            factors},
           rows);
  return rows;
}

void ProbeBlock::clear_counts() const {
  gpu.set_bytes(&resident.report->survivors, 0, sizeof(Report) - offsetof(Report, survivors));
}

Report ProbeBlock::checked_report(const GpuTile& tile) const {
  const Report report = gpu.fetch(resident.report, 1).front();
  require_finite(report.bad_probe, probes);
  require_finite(report.bad_row, tile.vectors);
  const auto pair = static_cast<Index>(report.overflow);
  if (report.overflow != Report::none)
    reject_overflow(probes, pair / tile.stored.count, tile.vectors, pair % tile.stored.count);
  return report;
}

void ProbeBlock::take(const GpuTile& tile, const topk::Offers& offers) const {
  if (!is_cosine(plan.measure) && (probes.dtype == DType::float64 || tile.stored.dtype == DType::float64))
    find_overflow(gpu, tile.selection, offers, plan.probes, tile.vectors.rows, resident.report);
  if (plan.top > 0) return keep_best(gpu, tile.selection, offers, tile.target.lists, tile.memory.sorting);
  take_pairs(gpu, plan.measure, tile.selection, offers, plan.probes, tile.target.pairs);
}

void ProbeBlock::compute_every_pair(const GpuTile& tile, ProbeSet chosen) {
  if (chosen.count == 0) return;
  const DenseRoom& room = *tile.memory.dense;
  const Stored& all = tile.stored;
  const auto take_from = [&](Index first, topk::Offers offers) {
    offers.first_row = tile.vectors.rows.begin + first;
    take(tile, offers);
  };
  for (Index done = 0, step = dense_probes_for(plan); done < chosen.count; done += step) {
    const ProbeSet some = chosen.part({done, std::min(done + step, chosen.count)});
    if (some.count <= most_few_probes || some.count * all.count * plan.dims <= least_panel_work) {
      FewProbesTask task{plan.measure, stored, some, all, {}, tile.memory.dense_keys, resident.report};
      for (Range& rows = task.rows; rows.end < all.count;) {
        rows = {rows.end, std::min(rows.end + tile.memory.dense_slots / some.count, all.count)};
        take_from(rows.begin, compute_few(gpu, task));
      }
      continue;
    }
    const Index at_once =
        dense_rows_at_once(gpu, some.count, std::min(room.rows, tile.memory.dense_slots / some.count));
    arrange_probes(gpu, stored, some, room);
    // Where most rows repeat, the keys have room for more of them.
    Index most = all.count > 4 * at_once ? room.hashed_rows : at_once;
    Index length = std::min(std::max(room.rows, 2 * at_once), most);
    for (Index first = 0; first < all.count;) {
      const Stored rows{static_cast<const std::byte*>(all.values) + first * all.dims * size_of(all.dtype), all.dtype,
                        std::min(length, all.count - first), all.dims, all.units ? all.units + first : nullptr};
      find_distinct_rows(gpu, rows, room);
      const Index columns = length > at_once ? gpu.fetch(room.distinct_count, 1).front() : rows.count;
      if (columns > at_once) {
        length = most = std::max(rows.count * at_once / columns * 7 / 8, at_once);
        continue;
      }
      length = std::min(4 * length, most);
      take_from(first, compute_all(gpu, plan.measure, some, rows, room, columns, tile.memory.dense_keys));
      first += rows.count;
    }
  }
  checked_report(tile);
  counts.computed += chosen.count * all.count;
}

std::optional<Index> ProbeBlock::retry(const GpuTile& tile, std::span<const int> chosen, Retry how, Index capacity) {
  Plan again = plan;
  again.probes = std::ssize(chosen);
  again.retry = how;
  again.tuning.precision.reset();
  if (capacity > 0) again.tuning.capacity = capacity;
  if (TileMemory(again, tile.stored.count, Scratch()).bytes > tile.memory.bytes - Scratch(tile.scratch).used())
    return {};
  Vectors gallery = tile.vectors;
  gallery.runs = {};
  if (how.centres_on_probes || how.skips_int8) gallery.kept = nullptr;
  const PrefilterCounts more =
      search_some_probes(gpu, again, probes, {chosen.begin(), chosen.end()}, gallery, tile.target, tile.scratch);
  counts.computed += more.computed;
  counts.local += how.centres_on_probes ? again.probes * tile.stored.count : more.local;
  return more.computed;
}

KeptCodes keep_codes(const Gpu& gpu, Measure measure, Index dims, const Vectors& gallery) {
  KeptCodes kept = begin_kept_codes(gpu, topk::Precision::int8, measure, dims, gallery);
  const Stored rows{gallery.values, gallery.dtype, kept.rows, dims, kept.units};
  Buffer<unsigned long long> bad_row(gpu, std::vector{Report::none});
  if (kept.units) inspect(gpu, rows, kept.units, bad_row.data());
  quantise(gpu, {kept.frame, Side::gallery, rows, bad_row.data(), shuffle_of(kept.rows)}, kept.codes);
  require_finite(bad_row.download().front(), gallery);
  return kept;
}

}  // namespace rankfold::search
