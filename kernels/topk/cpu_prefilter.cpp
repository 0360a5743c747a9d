#include "kernels/topk/cpu_prefilter.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/simd.hpp"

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

/// One probe's products with as many rows as a vector holds. Two for each of `probes_at_once` just fit the registers.
template <Isa isa>
struct Products {
  static constexpr int rows = 4;
  static constexpr int probes_at_once = 4;
  std::int32_t sums[rows] = {};

  void add(const std::byte* gallery, Pair probe) {
    std::int16_t values[2 * rows], own[2];
    std::memcpy(values, gallery, sizeof(values));
    std::memcpy(own, &probe, sizeof(own));
    for (int i = 0; i < rows; ++i) sums[i] += values[2 * i] * own[0] + values[2 * i + 1] * own[1];
  }
};

#ifdef __x86_64__
template <>
struct Products<Isa::avx2> {
  static constexpr int rows = 8;
  static constexpr int probes_at_once = 6;
  __m256i sums{};

  [[RANKFOLD_AVX2]] void add(const std::byte* gallery, Pair probe) {
    const __m256i pairs = _mm256_load_si256(reinterpret_cast<const __m256i*>(gallery));
    // With an intrinsic, GCC 12 keeps the sums on the stack.
    asm("vpaddd %1, %0, %0" : "+x"(sums) : "x"(_mm256_madd_epi16(pairs, _mm256_set1_epi32(probe))));
  }
};

/// Needs VNNI too, which `vectorised` does not compile for.
template <>
struct Products<Isa::avx512> {
  static constexpr int rows = 16;
  static constexpr int probes_at_once = 12;
  __m512i sums{};

  [[RANKFOLD_AVX512]] void add(const std::byte* gallery, Pair probe) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(_mm512_load_si512(gallery)), "v"(_mm512_set1_epi32(probe)));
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

void filter(const Task& task, Index line, const std::int32_t (&products)[prefilter_panel_rows], Index first_row) {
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
  constexpr Index vector_bytes = Vector::rows * sizeof(Pair);
  const Index pitch = task.probes.row_bytes;
  for (; line + count <= std::ssize(task.lines); line += count) {
    const std::byte* probes = task.probes.values + (task.first_probe + line) * pitch;
    std::int32_t products[count][prefilter_panel_rows];
    for (int row = 0; row < prefilter_panel_rows; row += 2 * Vector::rows) {
      const std::byte* panel = task.gallery.values + first_row * pitch + row * sizeof(Pair);
      Vector sums[count][2];
      for (Index pair = 0; pair < task.pairs; ++pair, panel += prefilter_panel_rows * sizeof(Pair)) {
#pragma GCC unroll 12
        for (int i = 0; i < count; ++i) {
          const Pair probe = pair_at(probes + i * pitch, pair);
          sums[i][0].add(panel, probe);
          sums[i][1].add(panel + vector_bytes, probe);
        }
      }
#pragma GCC unroll 12
      for (int i = 0; i < count; ++i) {
        const Vector low = sums[i][0], high = sums[i][1];
        std::memcpy(&products[i][row], &low, vector_bytes);
        std::memcpy(&products[i][row + Vector::rows], &high, vector_bytes);
      }
    }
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
