#pragma once

// A search that a test can shape, run on a device, and solve serially.

#include <functional>
#include <random>

#include "kernels/search/search.hpp"
#include "reference.hpp"
#include "support/devices.hpp"

namespace rankfold::search {

using reference::Row;

inline constexpr Measure all_measures[] = {Measure::cosine, Measure::cosine_distance, Measure::ip, Measure::l2,
                                           Measure::l2sq};

struct Table {
  std::vector<Row> rows;
  DType dtype = DType::float32;
  std::vector<std::int16_t> labels;

  /// Also rounds `rows` to the type.
  std::vector<std::byte> stored() {
    std::vector<std::byte> bytes;
    visit(dtype, [&]<class T>(T) {
      for (Row& row : rows) {
        for (double& value : row) {
          T narrow;
          if constexpr (std::is_same_v<T, Half>) {
            narrow = Half::from(static_cast<float>(value));
          } else {
            narrow = static_cast<T>(value);
          }
          value = static_cast<double>(narrow);
          bytes.insert(bytes.end(), reinterpret_cast<std::byte*>(&narrow), reinterpret_cast<std::byte*>(&narrow + 1));
        }
      }
    });
    return bytes;
  }
};

/// Some rows of a table on a device.
struct Uploaded {
  Uploaded(const Device& device, Table& table, Range rows, const char* name) {
    const std::vector<std::byte> all = table.stored();
    const Index width = std::ssize(all) / std::ssize(table.rows);
    values = {device, std::vector(all.begin() + rows.begin * width, all.begin() + rows.end * width)};
    labels = {device, table.labels};
    vectors = {rows, values.data(), table.dtype, name, {labels.data(), DType::int16}};
  }

  Buffer<std::byte> values;
  Buffer<std::int16_t> labels;
  Vectors vectors;
};

/// Lists, or pairs with their probes and rows in turn. Values are held as bits, so that zeros' signs count.
struct Answer {
  std::vector<Index> indices;
  std::vector<std::uint64_t> values;

  bool operator==(const Answer&) const = default;
};

struct Problem {
  /// Normal values. The tuning makes it prefilter even a small tile.
  Problem(Index probe_count, Index row_count, Index dims, std::uint64_t seed = 1)
      : random(seed),
        plan{.dims = dims,
             .probes = probe_count,
             .tuning = {.least_prefiltered_rows = 1, .rows_per_place = 1, .path = CpuPath::codes}} {
    probes.rows.assign(probe_count, Row(dims));
    gallery.rows.assign(row_count, Row(dims));
    change([&](double, Index, Index) { return normal(); });
  }

  double normal() { return std::normal_distribution<>()(random); }

  /// `how(value, row, dim)` gives each new value of both sides.
  void change(const std::function<double(double, Index, Index)>& how) {
    for (Table* table : {&probes, &gallery}) {
      for (Index row = 0; row < std::ssize(table->rows); ++row) {
        for (Index dim = 0; dim < plan.dims; ++dim) table->rows[row][dim] = how(table->rows[row][dim], row, dim);
      }
    }
  }

  void set_type(DType dtype) { probes.dtype = gallery.dtype = dtype; }

  /// Every pair's key, by probe.
  std::vector<Row> serial_keys() {
    probes.stored();
    gallery.stored();
    const auto prepared = [&](std::vector<Row> rows) {
      if (is_cosine(plan.measure)) std::ranges::transform(rows, rows.begin(), reference::scaled);
      return rows;
    };
    const std::vector<Row> rows = prepared(gallery.rows);
    std::vector<Row> keys;
    for (const Row& probe : prepared(probes.rows)) {
      keys.emplace_back();
      for (const Row& row : rows)
        keys.back().push_back(turned(plan.measure, reference::value(plan.measure, row, probe)));
    }
    return keys;
  }

  Answer serial_answer() { return serial_answer(serial_keys()); }

  Answer serial_answer(const std::vector<Row>& keys) const {
    Answer answer;
    for (Index probe = 0; probe < plan.probes; ++probe) {
      std::vector<topk::Match> kept;
      for (Index row = 0; row < std::ssize(gallery.rows); ++row) {
        const bool passed_over = (plan.selection.exclude_self && row == probe) ||
                                 (plan.selection.exclude_earlier && row < probe) ||
                                 (!gallery.labels.empty() && gallery.labels[row] == probes.labels[probe]);
        if (!passed_over && keys[probe][row] >= plan.selection.min_score) kept.push_back({keys[probe][row], row});
      }
      if (plan.top > 0) {
        std::ranges::stable_sort(kept, std::greater{}, &topk::Match::score);
        kept.resize(plan.top, {-INFINITY, -1});
      }
      for (const auto [key, row] : kept) {
        if (plan.top == 0) answer.indices.push_back(probe);
        answer.indices.push_back(row);
        answer.values.push_back(bits_as<std::uint64_t>(turned(plan.measure, key)));
      }
    }
    return answer;
  }

  Answer answer(const Device& device) {
    return dispatch(device, [&](const auto& on) { return plan.top > 0 ? lists(on) : pairs(on); });
  }

  /// Of each probe, with no table for their values.
  std::vector<Index> pair_counts(const Device& device) {
    auto all = Buffer<Index>::zeros(device, 1), each = Buffer<Index>::zeros(device, plan.probes);
    const Target target{.pairs = {0, std::ssize(gallery.rows), {all.data()}, each.data()}};
    dispatch(device, [&](const auto& on) { search_tiles(on, target); });
    return each.download();
  }

  /// The pairs, which a GPU puts straight into the places that their counts give.
  Answer placed_pairs(const Device& gpu) {
    std::vector<Index> starts = pair_counts(gpu);
    Index count = 0;
    for (Index& start : starts) start = start == 0 ? -1 : std::exchange(count, count + start);
    Buffer<Index> next(gpu, starts), placed = Buffer<Index>::zeros(gpu, 1);
    Buffer<topk::PairPlaces::Pair> pairs(gpu, count);
    Buffer<double> values(gpu, count);
    Target target{.pairs = {0, std::ssize(gallery.rows), {placed.data()}}};
    target.pairs.places = {next.data(), pairs.data(), values.data(), count};
    dispatch(gpu, [&](const auto& on) { search_tiles(on, target); });
    EXPECT_EQ(placed.download().front(), count);
    return fetch(gpu, reinterpret_cast<const Index*>(pairs.data()), 2 * count, values.data(), count);
  }

  std::mt19937_64 random;
  Plan plan;
  Table probes;
  Table gallery;
  Index tile_rows = most_tile_rows;
  bool keeps_codes = false;
  PrefilterCounts counts;

 private:
  /// The last tile goes first, since their order must not matter unless pairs are placed.
  template <class On>
  void search_tiles(const On& on, const Target& target) {
    const Uploaded block(on, probes, {0, plan.probes}, "probes");
    const auto searcher = make_searcher(on, plan, block.vectors);
    const Index rows = std::ssize(gallery.rows);
    Buffer<std::byte> scratch(on, footprint(on, plan, std::min(rows, tile_rows)).scratch_bytes);
    std::vector<KeptCodes> kept;
    for (Index turn = 0, tiles = ceil_div(rows, tile_rows); turn < tiles; ++turn) {
      const Index first = (target.pairs.places.next ? turn : tiles - 1 - turn) * tile_rows;
      Uploaded tile(on, gallery, {first, std::min(first + tile_rows, rows)}, "gallery");
      if (keeps_codes) tile.vectors.kept = &kept.emplace_back(keep_codes(on, plan.measure, plan.dims, tile.vectors));
      searcher->search(tile.vectors, target, Scratch(scratch));
      on.synchronize();
    }
    counts = searcher->counts();
  }

  static Answer fetch(const Device& device, const Index* indices, Index index_count, const double* values,
                      Index count) {
    Answer answer{std::vector<Index>(index_count), std::vector<std::uint64_t>(count)};
    if (count == 0) return answer;
    device.download(answer.indices.data(), indices, index_count * Index{sizeof(Index)});
    device.download(answer.values.data(), values, count * Index{sizeof(double)});
    return answer;
  }

  template <class On>
  Answer lists(const On& on) {
    Buffer<std::byte> block(on, topk::Lists::bytes(plan.probes, plan.top));
    const auto best = topk::Lists::in(block.data(), plan.probes, plan.top);
    clear(on, best);
    search_tiles(on, {best});
    turn(on, plan.measure, best);
    return fetch(on, best.indices, plan.probes * plan.top, best.scores, plan.probes * plan.top);
  }

  template <class On>
  Answer pairs(const On& on) {
    const Index rows = std::ssize(gallery.rows);
    auto block = Buffer<std::byte>::zeros(on, topk::PairTable::bytes(plan.probes * rows));
    const topk::PairCollector found{0, rows, topk::PairTable::in(block.data(), plan.probes * rows)};
    search_tiles(on, {.pairs = found});
    Index count = 0;
    on.download(&count, found.table.count, sizeof(count));
    Buffer<std::byte> scratch(on, topk::sorting_bytes(on, count));
    const topk::SortedPairs sorted = sort(on, found, plan.probes, count, Scratch(scratch));
    return fetch(on, sorted.pairs, 2 * count, sorted.values, count);
  }
};

}  // namespace rankfold::search
