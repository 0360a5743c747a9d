#include "kernels/topk/cpu_prefilter.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/cpu/registers.hpp"
#include "kernels/topk/cpu_ranked.hpp"

namespace rankfold::topk {
namespace {

/// Two columns of a row.
using Pair = std::int32_t;

Pair pair_at(const std::byte* values, Index pair) {
  Pair both = 0;
  std::memcpy(&both, values + pair * sizeof(Pair), sizeof(Pair));
  return both;
}

/// Where some probes and a panel of the gallery lie.
struct Operands {
  const std::byte* probes;
  Index pitch;
  const std::byte* panel;
  Index pairs;
};

using PanelProducts = std::int32_t[prefilter_panel_rows];
constexpr Index panel_pair_bytes = sizeof(PanelProducts);

/// Two vectors for each of `probes_at_once` just fit the registers. The sums stay there only if they are declared in a
/// function of their own instruction set.
template <Isa isa>
struct Products {
  static constexpr int probes_at_once = 4;

  template <int count>
  static void multiply(const Operands& in, PanelProducts (&products)[count]) {
    std::memset(products, 0, sizeof products);
    for (Index pair = 0; pair < in.pairs; ++pair) {
      std::int16_t values[2 * prefilter_panel_rows], own[2];
      std::memcpy(values, in.panel + pair * panel_pair_bytes, sizeof(values));
      for (int i = 0; i < count; ++i) {
        std::memcpy(own, in.probes + i * in.pitch + pair * sizeof(Pair), sizeof(own));
        for (int row = 0; row < prefilter_panel_rows; ++row)
          products[i][row] += values[2 * row] * own[0] + values[2 * row + 1] * own[1];
      }
    }
  }
};

#ifdef __x86_64__
template <>
struct Products<Isa::avx2> {
  static constexpr int probes_at_once = 6;

  template <int count>
  [[RANKFOLD_AVX2, gnu::noinline]] static void multiply(const Operands& in, PanelProducts (&products)[count]) {
    for (int row = 0; row < prefilter_panel_rows; row += 16) {
      __m256i low[count], high[count];
#pragma GCC unroll 6
      for (int i = 0; i < count; ++i) low[i] = high[i] = _mm256_setzero_si256();
      for (Index pair = 0; pair < in.pairs; ++pair) {
        const auto* rows = reinterpret_cast<const __m256i*>(in.panel + pair * panel_pair_bytes + row * sizeof(Pair));
        const __m256i first = _mm256_load_si256(rows), second = _mm256_load_si256(rows + 1);
#pragma GCC unroll 6
        for (int i = 0; i < count; ++i) {
          const __m256i probe = _mm256_set1_epi32(pair_at(in.probes + i * in.pitch, pair));
          asm("vpaddd %1, %0, %0" : "+x"(low[i]) : "x"(_mm256_madd_epi16(first, probe)));
          asm("vpaddd %1, %0, %0" : "+x"(high[i]) : "x"(_mm256_madd_epi16(second, probe)));
        }
      }
#pragma GCC unroll 6
      for (int i = 0; i < count; ++i) {
        _mm256_storeu_si256(reinterpret_cast<__m256i*>(&products[i][row]), low[i]);
        _mm256_storeu_si256(reinterpret_cast<__m256i*>(&products[i][row + 8]), high[i]);
      }
    }
  }
};

/// Needs VNNI too, which `vectorised` does not compile for.
template <>
struct Products<Isa::avx512> {
  static constexpr int probes_at_once = 12;

  template <int count>
  [[RANKFOLD_AVX512, gnu::noinline]] static void multiply(const Operands& in, PanelProducts (&products)[count]) {
    __m512i low[count], high[count];
#pragma GCC unroll 12
    for (int i = 0; i < count; ++i) low[i] = high[i] = _mm512_setzero_si512();
    for (Index pair = 0; pair < in.pairs; ++pair) {
      const std::byte* rows = in.panel + pair * panel_pair_bytes;
      const __m512i first = _mm512_load_si512(rows), second = _mm512_load_si512(rows + sizeof(__m512i));
#pragma GCC unroll 12
      for (int i = 0; i < count; ++i) {
        const __m512i probe = _mm512_set1_epi32(pair_at(in.probes + i * in.pitch, pair));
        asm("vpdpwssd %2, %1, %0" : "+v"(low[i]) : "v"(first), "v"(probe));
        asm("vpdpwssd %2, %1, %0" : "+v"(high[i]) : "v"(second), "v"(probe));
      }
    }
#pragma GCC unroll 12
    for (int i = 0; i < count; ++i) {
      _mm512_storeu_si512(&products[i][0], low[i]);
      _mm512_storeu_si512(&products[i][16], high[i]);
    }
  }
};

bool has_vnni() { return __builtin_cpu_supports("avx512vnni"); }
#else
bool has_vnni() { return false; }
#endif

}  // namespace

/// All of a line's bounds are known before any survivor is taken, so few are taken only to be dropped again.
///
/// Method: the K-th greatest of the maxima of 4 K groups of lower bounds is a pruning threshold that about 1.15 K pairs
/// reach.
template <Isa isa, class Multiplier>
class CpuPrefilter::Sweep {
 public:
  Sweep(CpuPrefilter& room, const QuantisedCodes& probes, const QuantisedCodes& gallery, Index panels,
        const Prefiltering& into)
      : room_(room),
        probes_(probes.values),
        probe_bounds_(probes.bounds),
        gallery_(gallery),
        panels_(panels),
        into_(into) {}

  void run(Index columns) {
    for (Index row = 0; row < panels_ * panel_rows; row += panel_rows) {
      Index line = bound<Multiplier::probes_at_once>(0, row, columns);
      line = bound<3>(line, row, columns);
      bound<1>(line, row, columns);
    }
    for (Index line = 0; line < std::ssize(into_.lines); ++line) {
      if (into_.rank > 0 && room_.tallies_[line].pairs > into_.rank) raise(line);
      take_survivors(line);
    }
  }

 private:
  static constexpr int panel_rows = prefilter_panel_rows;

  /// An odd pitch spreads the lines over the cache.
  Index place_of(Index line) const { return line * (panels_ | 1); }

  static unsigned reaching(const PanelBounds& uppers, float pruning_threshold) {
    PanelBounds least;
#pragma omp simd
    for (int i = 0; i < panel_rows; ++i) least.at[i] = pruning_threshold;
    return lanes_reaching<isa>(uppers.at, least.at);
  }

  /// One panel against as many probes from `line` on as come in groups of `count`. Returns the next line.
  template <int count>
  Index bound(Index line, Index first_row, Index columns) {
    const Index pitch = gallery_.row_bytes;
    const RowBounds rows = gallery_.bounds.from(first_row);
    for (; line + count <= std::ssize(into_.lines); line += count) {
      alignas(64) PanelProducts products[count];
      Multiplier::multiply({probes_ + line * pitch, pitch, gallery_.values + first_row * pitch, ceil_div(columns, 2)},
                           products);
#pragma GCC unroll 1
      for (int own = 0; own < count; ++own) {
        const RowBound probe = probe_bounds_[line + own];
        Tally& tally = room_.tallies_[line + own];
        const Index place = place_of(line + own) + tally.panels;
        PanelBounds& uppers = room_.uppers_[place];
#pragma omp simd
        for (int i = 0; i < panel_rows; ++i)
          uppers.at[i] = upper_bound(static_cast<float>(products[own][i]), rows[i], probe);
        const unsigned chosen = reaching(uppers, into_.lines[line + own].pruning_threshold);
        room_.first_rows_[place] = static_cast<int>(first_row);
        tally = {tally.panels + (chosen != 0), tally.pairs + std::popcount(chosen)};
      }
    }
    return line;
  }

  void raise(Index line) {
    const RowBound probe = probe_bounds_[line];
    const Index first = place_of(line), end = first + room_.tallies_[line].panels;
    const Index groups = std::min(ceil_div(4 * into_.rank, panel_rows), end - first) * panel_rows;
    room_.lowers_.assign(groups, -INFINITY);
    for (Index place = first, group = 0; place < end; ++place) {
      const RowBounds rows = gallery_.bounds.from(room_.first_rows_[place]);
      const float* uppers = room_.uppers_[place].at;
      float* maxima = &room_.lowers_[group];
#pragma omp simd
      for (int i = 0; i < panel_rows; ++i) {
        const float lower = lower_bound(uppers[i], rows[i], probe), before = maxima[i];
        maxima[i] = lower > before ? lower : before;
      }
      group = group + panel_rows == groups ? 0 : group + panel_rows;
    }
    float& pruning_threshold = into_.lines[line].pruning_threshold;
    pruning_threshold = std::max(pruning_threshold, ranked<isa>(room_.lowers_, into_.rank));
  }

  void take_survivors(Index line) {
    const RowBound probe = probe_bounds_[line];
    PrefilteredProbe& own = into_.lines[line];
    const Index first = place_of(line), end = first + room_.tallies_[line].panels;
    // Most panels have none, and are left out with no branch.
    for (Index some = first; some < end; some += 64) {
      std::uint64_t open = 0;
      for (Index place = some; place < std::min(some + 64, end); ++place)
        open |= std::uint64_t{reaching(room_.uppers_[place], own.pruning_threshold) != 0} << (place - some);
      for (; open != 0; open &= open - 1) {
        const Index place = some + std::countr_zero(open);
        const PanelBounds& uppers = room_.uppers_[place];
        for (unsigned chosen = reaching(uppers, own.pruning_threshold); chosen != 0; chosen &= chosen - 1) {
          const int i = std::countr_zero(chosen), row = room_.first_rows_[place] + i;
          own.survivors.push_back({row, uppers.at[i], lower_bound(uppers.at[i], gallery_.bounds[row], probe)});
        }
        if (std::ssize(own.survivors) >= own.crowd) into_.thin(line);
      }
    }
  }

  CpuPrefilter& room_;
  const std::byte* probes_;
  RowBounds probe_bounds_;
  QuantisedCodes gallery_;
  Index panels_;
  const Prefiltering& into_;
};

void write_panel(const QuantisedCodes& gallery, Index first_row, const std::byte* rows) {
  const Index pitch = gallery.row_bytes;
  std::byte* panel = gallery.values + first_row * pitch;
  vectorised([&]<Isa isa>(IsaTag<isa>) {
    constexpr int width = width_of<Pair, isa>;
    Register<Pair, width> square[width];
    for (Index byte = 0; byte < pitch; byte += sizeof square[0]) {
      for (int row = 0; row < prefilter_panel_rows; row += width) {
#pragma GCC unroll 16
        for (int i = 0; i < width; ++i) std::memcpy(&square[i], rows + (row + i) * pitch + byte, sizeof square[i]);
        transpose(square);
        std::byte* into = panel + byte * prefilter_panel_rows + row * sizeof(Pair);
#pragma GCC unroll 16
        for (int i = 0; i < width; ++i) std::memcpy(into + i * panel_pair_bytes, &square[i], sizeof square[i]);
      }
    }
  });
}

void CpuPrefilter::run(const QuantisedCodes& probes, const QuantisedCodes& gallery, Index rows, Index columns,
                       const Prefiltering& into) {
  const Index panels = ceil_div(rows, prefilter_panel_rows);
  uppers_.resize(std::max(uppers_.size(), into.lines.size() * (panels | 1)));
  first_rows_.resize(uppers_.size());
  tallies_.assign(into.lines.size(), {});
  vectorised([&]<Isa isa>(IsaTag<isa>) {
    if constexpr (isa == Isa::avx512) {
      if (!has_vnni()) return Sweep<isa, Products<Isa::avx2>>(*this, probes, gallery, panels, into).run(columns);
    }
    Sweep<isa, Products<isa>>(*this, probes, gallery, panels, into).run(columns);
  });
}

void CpuPrefilter::thin(PrefilteredProbe& line, Index rank) {
  std::vector<Survivor>& survivors = line.survivors;
  if (rank > 0 && std::ssize(survivors) > rank) {
    lowers_.assign(round_up(std::ssize(survivors), ranked_multiple), -INFINITY);
    std::ranges::transform(survivors, lowers_.begin(), &Survivor::lower);
    vectorised([&]<Isa isa>(IsaTag<isa>) {
      line.pruning_threshold = std::max(line.pruning_threshold, ranked<isa>(lowers_, rank));
    });
  }
  std::size_t kept = 0;
  for (const Survivor pair : survivors) {
    survivors[kept] = pair;
    kept += !(pair.upper < line.pruning_threshold);
  }
  survivors.resize(kept);
}

}  // namespace rankfold::topk
