#include <algorithm>
#include <array>

#include "core/parallel.hpp"
#include "core/simd.hpp"
#include "kernels/quantile/selection.hpp"
#include "kernels/stats/pieces.hpp"
#include "kernels/stats/slices.hpp"

namespace rankfold::stats {
namespace {

constexpr Index values_per_task = 1 << 15;

struct Adder : exact::Alone {
  void load(const Lists& lists, Index cell, const Segment& piece, double* into) const {
    const Index first = lists.offset_of(cell, piece.begin);
    const double* values = exact::elements_as(lists.values, {first, first + piece.count}, into);
    if (values != into) std::copy_n(values, piece.count, into);
  }
};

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

/// In small tiles, so that neither side wastes its cache lines.
void gather(const Cpu& cpu, const Gathering& job) {
  constexpr Index tile_cells = 16, tile_places = 64;
  const Index across = ceil_div(job.places, tile_places);
  quantile::visit_bits(job.from.dtype, [&]<class Stored>(Stored) {
    const auto gather_tiles = [&](Range tiles, int) {
      // Rows that lie a power of two apart would evict each other, so each is read only once.
      Stored turned[tile_cells][tile_places];
      for (Index tile = tiles.begin; tile < tiles.end; ++tile) {
        const Index first_cell = tile / across * tile_cells, first = tile % across * tile_places;
        const Index cells = std::min(tile_cells, job.cells - first_cell),
                    count = std::min(tile_places, job.places - first);
        for (Index i = 0; i < count; ++i) {
          const Stored* from = static_cast<const Stored*>(job.from.data) + job.place_offsets[first + i];
          for (Index cell = 0; cell < cells; ++cell) turned[cell][i] = from[job.cell_offsets[first_cell + cell]];
        }
        for (Index cell = 0; cell < cells; ++cell)
          std::copy_n(turned[cell], count, static_cast<Stored*>(job.lists) + (first_cell + cell) * job.places + first);
      }
    };
    parallel_for(cpu.threads(), ceil_div(job.cells, tile_cells) * across, values_per_task / tile_cells / tile_places,
                 gather_tiles);
  });
}

void add(const Cpu& cpu, const Adding& job) {
  parallel_for(cpu.threads(), job.sums.cells * job.piece_count, values_per_task / most_piece_values,
               [&](Range some, int) {
                 vectorised([&](auto) {
                   for (Index i = some.begin; i < some.end; ++i)
                     PieceAdder<Adder>(job, i / job.piece_count, job.pieces[i % job.piece_count]).run();
                 });
               });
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
