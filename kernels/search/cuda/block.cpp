#include "kernels/search/cuda/block.hpp"

#include <numeric>

#include "kernels/search/cuda/costs.hpp"
#include "kernels/search/filtered.hpp"

namespace rankfold::search {
namespace {

/// The dense kernel takes fewer rows at a time rather than fewer probes than this, or the second if rows share keys.
constexpr Index least_dense_probes = 1024, least_sharing_probes = 128;

/// Equal parts of up to `most`, which are whole blocks' if they can be.
Index part_size(Index all, Index most, Index of_block) {
  if (all <= most) return all;
  if (most > of_block) most -= most % of_block;
  return std::min(round_up(ceil_div(all, ceil_div(all, most)), of_block), most);
}

/// The greatest sum whose root is at most `distance`. A few sums share each root.
double greatest_square_within(double distance) {
  if (distance < 0 || std::isinf(distance)) return distance;
  double square = distance * distance;
  while (std::sqrt(square) > distance) square = std::nextafter(square, 0.0);
  while (std::sqrt(std::nextafter(square, HUGE_VAL)) <= distance) square = std::nextafter(square, HUGE_VAL);
  return square;
}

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
  // Every route checks the probes that it reads, but some may have a label that no row has.
  if (plan.selection.same_label || units) inspect(gpu, stored, units, &resident.report->bad_probe);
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
  if (scaled && !gallery.kept) inspect(gpu, tile.stored, tile.memory.units, &resident.report->bad_row);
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

ProbeSet ProbeBlock::open_probes(const GpuTile& tile) const {
  if (!tile.target.pairs.places.next) return {plan.probes};
  clear_counts();
  list_placed(gpu, tile.target.pairs, plan.probes, resident.failed, resident.report);
  return {static_cast<Index>(checked_report(tile).placed), resident.failed};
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

void ProbeBlock::take(const GpuTile& tile, const topk::Offers& offers, bool are_squares) const {
  if (!is_cosine(plan.measure) && (probes.dtype == DType::float64 || tile.stored.dtype == DType::float64))
    find_overflow(gpu, tile.selection, offers, plan.probes, tile.vectors.rows, resident.report);
  if (plan.top > 0) return keep_best(gpu, tile.selection, offers, tile.target.lists, tile.memory.sorting);
  topk::Selection selection = tile.selection;
  if (are_squares) selection.min_score = -greatest_square_within(-selection.min_score);
  take_pairs(gpu, plan.measure, are_squares, selection, offers, plan.probes, tile.target.pairs, tile.memory.steps);
}

void ProbeBlock::compute_lines(const GpuTile& tile, ProbeSet chosen, Range rows, ProbeSet computed,
                               const int* columns) const {
  // Only the pairs that reach a threshold need their roots.
  const bool are_squares = plan.measure == Measure::l2 && plan.top == 0;
  const Index step = part_size(chosen.count, tile.memory.dense_slots / computed.count, dense_block_probes);
  for (Index done = 0; done < chosen.count; done += step) {
    const ProbeSet some = chosen.part({done, std::min(done + step, chosen.count)});
    const DenseTask task{are_squares ? Measure::l2sq : plan.measure,
                         stored,
                         some,
                         tile.stored,
                         computed,
                         tile.memory.dense_keys,
                         resident.report};
    (Costs(*this, tile).are_few(some.count) ? compute_few : compute_all)(gpu, task);
    take(tile,
         {.scores = task.keys,
          .pitch = computed.count,
          .count = rows.size(),
          .first_row = tile.vectors.rows.begin + rows.begin,
          .columns = columns,
          .probes = some},
         are_squares);
  }
}

void ProbeBlock::compute_every_pair(const GpuTile& tile, ProbeSet chosen) {
  if (chosen.count == 0) return;
  const DistinctRoom& room = *tile.memory.distinct;
  const Index all = tile.stored.count;
  const auto most_columns = [&](Index least_probes) {
    const Index together = plan.top > topk::most_short_places ? chosen.count : std::min(chosen.count, least_probes);
    return std::max<Index>(tile.memory.dense_slots / together, 1);
  };
  const bool seeks_copies = Costs(*this, tile).copies_are_worth_seeking(chosen.count);
  const Index length = seeks_copies ? part_size(all, room.rows, 1) : all;
  for (Range stretch; stretch.end < all;) {
    stretch = {stretch.end, std::min(stretch.end + length, all)};
    const ProbeSet distinct = seeks_copies ? find_distinct_rows(gpu, tile.stored, stretch, room) : ProbeSet{all};
    if (distinct.count <= std::min(stretch.size() * 3 / 4, most_columns(least_sharing_probes))) {
      compute_lines(tile, chosen, stretch, distinct, room.columns);
      continue;
    }
    const Index step = part_size(stretch.size(), most_columns(least_dense_probes), dense_block_rows);
    for (Index first = stretch.begin; first < stretch.end; first += step) {
      const Range rows{first, std::min(first + step, stretch.end)};
      compute_lines(tile, chosen, rows, {rows.size(), nullptr, first}, nullptr);
    }
  }
  checked_report(tile);
  counts.computed += chosen.count * all;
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
