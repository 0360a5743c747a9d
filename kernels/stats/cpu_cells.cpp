#include <algorithm>
#include <array>
#include <vector>

#include "core/cpu/parallel.hpp"
#include "core/cpu/simd.hpp"
#include "kernels/quantile/selection.hpp"
#include "kernels/stats/cpu_panel.hpp"
#include "kernels/stats/slices.hpp"

namespace rankfold::stats {
namespace {

constexpr Index values_per_task = 1 << 15, tile_cells = 16, tile_places = 64;

struct Adder : exact::Alone {
  void load(const Lists& lists, Index cell, const Segment& piece, double* into) const {
    const Index first = lists.offset_of(cell, piece.begin);
    const double* values = exact::elements_as(lists.values, {first, first + piece.count}, into);
    if (values != into) std::copy_n(values, piece.count, into);
  }
};

/// Numbered cell by cell.
void add_pieces(const Adding& job, Range some) {
  vectorised([&](auto) {
    for (Index i = some.begin; i < some.end; ++i)
      PieceAdder<Adder>(job, i / job.piece_count, job.pieces[i % job.piece_count]).run();
  });
}

Index tiles_of(const Gathering& job) { return ceil_div(job.cells, tile_cells) * ceil_div(job.places, tile_places); }

/// They are small, so that neither side wastes its cache lines.
template <class Stored>
void gather_tiles(const Gathering& job, Range tiles) {
  const Index across = ceil_div(job.places, tile_places);
  // Rows that lie a power of two apart would evict each other, so each is read only once.
  Stored turned[tile_cells][tile_places];
  for (Index tile = tiles.begin; tile < tiles.end; ++tile) {
    const Index first_cell = tile / across * tile_cells, first = tile % across * tile_places;
    const Index cells = std::min(tile_cells, job.cells - first_cell), count = std::min(tile_places, job.places - first);
    for (Index i = 0; i < count; ++i) {
      const Stored* from = static_cast<const Stored*>(job.from.data) + job.place_offsets[first + i];
      for (Index cell = 0; cell < cells; ++cell) turned[cell][i] = from[job.cell_offsets[first_cell + cell]];
    }
    for (Index cell = 0; cell < cells; ++cell)
      std::copy_n(turned[cell], count, static_cast<Stored*>(job.lists) + (first_cell + cell) * job.places + first);
  }
}

/// The slow way, for a tile's worth of cells that have not been gathered.
template <class T>
void gather_and_add(const Adding& job, Range cells, const Segment& piece) {
  const Lists& lists = job.values;
  T gathered[tile_cells * most_piece_values];
  const Gathering gathering{
      lists.values, lists.cell_offsets + cells.begin, lists.place_offsets + piece.begin, cells.size(), piece.count,
      gathered};
  gather_tiles<T>(gathering, {0, tiles_of(gathering)});
  const Segment whole{piece.label, 0, piece.count};
  Adding part{.values = {{gathered, dtype_of<T>}, piece.count}, .pieces = &whole, .piece_count = 1, .sums = job.sums};
  part.sums.words += cells.begin * job.sums.width();
  part.sums.keys += 2 * cells.begin;
  add_pieces(part, {0, cells.size()});
}

template <class T>
void add_panel(const Adding& job, Range cells, const Segment& piece) {
  const Lists& lists = job.values;
  std::optional<Panel> panel;
  vectorised([&](auto) {
    panel.emplace(static_cast<const T*>(lists.values.data) + lists.cell_offsets[cells.begin],
                  std::span(lists.place_offsets + piece.begin, piece.count), static_cast<int>(cells.size()));
  });
  for (Index cell = cells.begin; cell < cells.end;) {
    if (const auto lane = static_cast<int>(cell - cells.begin); panel->is_exact(lane)) {
      panel->flush(lane, job.sums, piece.label * job.sums.cells + cell++);
    } else {
      const Range tile{cell, std::min(cell + tile_cells, cells.end)};
      gather_and_add<T>(job, tile, piece);
      cell = tile.end;
    }
  }
}

void add_in_place(const Cpu& cpu, const Adding& job) {
  const Index* offsets = job.values.cell_offsets;
  std::vector<Range> panels;
  for (Index cell = 0; cell < job.sums.cells; panels.back().end = ++cell) {
    if (cell == 0 || offsets[cell] != offsets[cell - 1] + 1 || panels.back().size() == Panel::most_lanes)
      panels.push_back({cell, cell});
  }
  const Index count = std::ssize(panels);
  visit(job.values.values.dtype, [&]<class T>(T) {
    if constexpr (sizeof(T) < 4 || std::is_same_v<T, float>) {
      parallel_for(cpu.threads(), count * job.piece_count,
                   ceil_div(values_per_task, panels.front().size() * job.pieces[0].count), [&](Range some, int) {
                     for (Index i = some.begin; i < some.end; ++i)
                       add_panel<T>(job, panels[i % count], job.pieces[i / count]);
                   });
    }
  });
}

class Selector {
 public:
  int lane() const { return 0; }
  template <class Stored, class Word>
  auto keys_of(const Stored* values, Index count, quantile::Keying<Word> keying) const {
    return [=](const auto& take) {
      for (Index i = 0; i < count; ++i) take(keying.key_of(values[i]));
    };
  }
  template <class Word>
  Word min(Word own) const {
    return own;
  }
  template <class Keys, class Word>
  void narrow(const Keys& keys, Among<Word>& among) {
    narrow_by_bins(keys, among, *this);
  }
  void clear() { counts_.fill(0); }
  void count(unsigned bin) { ++counts_[bin]; }
  Bin locate(unsigned rank) const {
    Bin bin{};
    while (bin.before + counts_[bin.number] <= rank) bin.before += counts_[bin.number++];
    bin.count = counts_[bin.number];
    return bin;
  }

 private:
  std::array<unsigned, select_bins> counts_{};
};

/// Its values are multiples of 2^low, and below 2^high.
struct Bits {
  int low = 0, high = 0;

  static Bits of(DType dtype) {
    if (!is_float(dtype)) return {0, 8 * static_cast<int>(size_of(dtype))};
    return dtype == DType::float16 ? Bits{-24, 16} : dtype == DType::float32 ? Bits{-149, 128} : Bits{-1074, 1024};
  }
};

}  // namespace

Sums Sums::of(DType values, std::optional<DType> weights) {
  constexpr int limbs_for_the_count = 2;
  const Bits value = Bits::of(values), weight = weights ? Bits::of(*weights) : Bits{};
  Sums sums{};
  for (int power = 0, word = counting_words; power < 3; word += sums.powers[power++].count) {
    const auto below = static_cast<int>(ceil_div(-weight.low - power * value.low, exact::digit_bits));
    const auto above = static_cast<int>(ceil_div(weight.high + power * value.high, exact::digit_bits));
    sums.powers[power] = {word, power > 0 || weights ? below + above + limbs_for_the_count : 0, -below};
  }
  return sums;
}

void gather(const Cpu& cpu, const Gathering& job) {
  quantile::visit_bits(job.from.dtype, [&]<class Stored>(Stored) {
    parallel_for(cpu.threads(), tiles_of(job), values_per_task / tile_cells / tile_places,
                 [&](Range tiles, int) { gather_tiles<Stored>(job, tiles); });
  });
}

void add(const Cpu& cpu, const Adding& job) {
  if (job.values.is_turned) return add_in_place(cpu, job);
  parallel_for(cpu.threads(), job.sums.cells * job.piece_count, values_per_task / most_piece_values,
               [&](Range some, int) { add_pieces(job, some); });
}

void select(const Cpu& cpu, const Selecting& job) {
  const DType dtype = job.values.values.dtype;
  quantile::visit_bits(dtype, [&]<class Stored>(Stored) {
    const SliceKeys<Stored> keys{quantile::Keying<quantile::WordFor<Stored>>::of(dtype), quantile::finite_keys(dtype)};
    parallel_for(cpu.threads(), job.labels * job.sums.cells, ceil_div(values_per_task, job.longest + select_bins),
                 [&](Range some, int) {
                   vectorised([&](auto) {
                     Selector selector;
                     for (Index state = some.begin; state < some.end; ++state)
                       select_in_slice(job, keys, state, selector);
                   });
                 });
  });
}

}  // namespace rankfold::stats
