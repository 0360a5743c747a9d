#include "kernels/topk/cpu_prefilter.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/cpu/simd.hpp"

#ifdef __x86_64__
#include <immintrin.h>
#endif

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
  static void multiply(Operands in, PanelProducts (&products)[count]) {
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
  [[RANKFOLD_AVX2]] static void multiply(Operands in, PanelProducts (&products)[count]) {
    for (int row = 0; row < prefilter_panel_rows; row += 16) {
      __m256i low[count] = {}, high[count] = {};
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
  [[RANKFOLD_AVX512]] static void multiply(Operands in, PanelProducts (&products)[count]) {
    __m512i low[count] = {}, high[count] = {};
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

struct Task {
  const QuantisedCodes& probes;
  Index first_probe;
  std::span<PrefilteredProbe> lines;
  const QuantisedCodes& gallery;
  Index pairs;
  const Prefiltering& into;
};

void filter(const Task& task, Index line, const PanelProducts& products, Index first_row) {
  const RowBound probe = task.probes.bounds[task.first_probe + line];
  const RowBounds rows = task.gallery.bounds.from(first_row);
  PrefilteredProbe& own = task.lines[line];
  float pruning_threshold = own.pruning_threshold;
  float uppers[prefilter_panel_rows];
  int reaching = 0;
#pragma omp simd reduction(| : reaching)
  for (int i = 0; i < prefilter_panel_rows; ++i) {
    uppers[i] = upper_bound(static_cast<float>(products[i]), rows[i], probe);
    reaching |= uppers[i] >= pruning_threshold ? -1 : 0;
  }
  if (reaching == 0) return;

  float lowers[prefilter_panel_rows], surest = pruning_threshold;
#pragma omp simd reduction(max : surest)
  for (int i = 0; i < prefilter_panel_rows; ++i) {
    lowers[i] = lower_bound(uppers[i], rows[i], probe);
    surest = std::max(surest, lowers[i]);
  }
  if (task.into.wants_best) own.pruning_threshold = pruning_threshold = surest;
  unsigned chosen = 0;
#pragma omp simd reduction(| : chosen)
  for (int i = 0; i < prefilter_panel_rows; ++i) chosen |= uppers[i] >= pruning_threshold ? 1U << i : 0;
  for (; chosen != 0; chosen &= chosen - 1) {
    const int i = std::countr_zero(chosen);
    own.survivors.push_back({static_cast<int>(first_row + i), uppers[i], lowers[i]});
  }
  if (std::ssize(own.survivors) >= own.crowd) task.into.thin(line);
}

/// One panel against as many probes from `line` on as come in groups of `count`. Returns the next line.
template <class Vector, int count>
Index prefilter_panel(const Task& task, Index line, Index first_row) {
  const Index pitch = task.probes.row_bytes;
  for (; line + count <= std::ssize(task.lines); line += count) {
    PanelProducts products[count];
    Vector::multiply({task.probes.values + (task.first_probe + line) * pitch, pitch,
                      task.gallery.values + first_row * pitch, task.pairs},
                     products);
#pragma GCC unroll 1
    for (int i = 0; i < count; ++i) filter(task, line + i, products[i], first_row);
  }
  return line;
}

template <class Vector>
void prefilter_panels(const Task& task, Index rows) {
  for (Index row = 0; row < rows; row += prefilter_panel_rows) {
    Index line = prefilter_panel<Vector, Vector::probes_at_once>(task, 0, row);
    line = prefilter_panel<Vector, 3>(task, line, row);
    prefilter_panel<Vector, 1>(task, line, row);
  }
}

}  // namespace

void write_probe(const QuantisedCodes& probes, Index probe, std::span<const std::int16_t> values) {
  std::memcpy(probes.values + probe * probes.row_bytes, values.data(), values.size_bytes());
}

void write_row(const QuantisedCodes& gallery, Index row, std::span<const std::int16_t> values) {
  const Index lane = row % prefilter_panel_rows;
  std::byte* into = gallery.values + (row - lane) * gallery.row_bytes + lane * sizeof(Pair);
  for (std::size_t column = 0; column < values.size(); column += 2, into += prefilter_panel_rows * sizeof(Pair)) {
    std::memcpy(into, &values[column], sizeof(Pair));
  }
}

void prefilter(const QuantisedCodes& probes, Index first_probe, const QuantisedCodes& gallery, Index rows,
               Index columns, const Prefiltering& into) {
  const Task task{probes, first_probe, into.lines, gallery, ceil_div(columns, 2), into};
  vectorised([&]<Isa isa>(IsaTag<isa>) {
    if constexpr (isa == Isa::avx512) {
      if (!has_vnni()) return prefilter_panels<Products<Isa::avx2>>(task, rows);
    }
    prefilter_panels<Products<isa>>(task, rows);
  });
}

}  // namespace rankfold::topk
