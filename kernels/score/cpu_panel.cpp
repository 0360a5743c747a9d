#include "kernels/score/cpu_panel.hpp"

#include <cstring>

#include "core/cpu/simd.hpp"
#include "kernels/score/arithmetic.hpp"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace rankfold::score {
namespace {

/// Probes that share each load of the panel. Their dot products and sums just fit AVX2's registers.
constexpr int probes_at_once = 4;

/// The dot products and scores of one probe with as many rows as a vector holds. Each step is add_term's.
template <Isa isa>
struct Running {
  static constexpr int rows = 4;
  int dots[rows] = {};
  double sums[rows] = {};

  void start_member() { std::fill_n(dots, rows, 0); }
  void add_pair(const std::int16_t* gallery, const std::int16_t* probe) {
    for (int i = 0; i < rows; ++i) dots[i] += gallery[2 * i] * probe[0] + gallery[2 * i + 1] * probe[1];
  }
  void end_segment(const double* gallery_weights, double probe_weight) {
    for (int i = 0; i < rows; ++i) sums[i] = add_term(sums[i], dots[i], gallery_weights[i], probe_weight);
  }
  void store(double* scores) const { std::copy_n(sums, rows, scores); }
};

#ifdef __x86_64__
int pair_at(const std::int16_t* values) {
  int pair = 0;
  std::memcpy(&pair, values, sizeof(pair));
  return pair;
}

template <>
struct Running<Isa::avx2> {
  static constexpr int rows = 8;
  __m256i dots{};
  __m256d low{};
  __m256d high{};

  [[RANKFOLD_AVX2]] void start_member() { dots = _mm256_setzero_si256(); }
  [[RANKFOLD_AVX2]] void add_pair(const std::int16_t* gallery, const std::int16_t* probe) {
    const __m256i pairs = _mm256_load_si256(reinterpret_cast<const __m256i*>(gallery));
    dots = _mm256_add_epi32(dots, _mm256_madd_epi16(pairs, _mm256_set1_epi32(pair_at(probe))));
    asm("" : "+v"(dots));  // or GCC adds the products as a tree, and runs out of registers
  }
  [[RANKFOLD_AVX2]] void end_segment(const double* gallery_weights, double probe_weight) {
    const __m256d weight = _mm256_set1_pd(probe_weight);
    low = _mm256_fmadd_pd(_mm256_cvtepi32_pd(_mm256_castsi256_si128(dots)) * _mm256_load_pd(gallery_weights), weight,
                          low);
    high = _mm256_fmadd_pd(_mm256_cvtepi32_pd(_mm256_extracti128_si256(dots, 1)) * _mm256_load_pd(gallery_weights + 4),
                           weight, high);
  }
  [[RANKFOLD_AVX2]] void store(double* scores) const {
    _mm256_storeu_pd(scores, low);
    _mm256_storeu_pd(scores + 4, high);
  }
};

template <>
struct Running<Isa::avx512> {
  static constexpr int rows = 16;
  __m512i dots{};
  __m512d low{};
  __m512d high{};

  [[RANKFOLD_AVX512]] void start_member() { dots = _mm512_setzero_si512(); }
  [[RANKFOLD_AVX512]] void add_pair(const std::int16_t* gallery, const std::int16_t* probe) {
    dots = _mm512_add_epi32(dots, _mm512_madd_epi16(_mm512_load_si512(gallery), _mm512_set1_epi32(pair_at(probe))));
    asm("" : "+v"(dots));
  }
  [[RANKFOLD_AVX512]] void end_segment(const double* gallery_weights, double probe_weight) {
    const __m512d weight = _mm512_set1_pd(probe_weight);
    low = _mm512_fmadd_pd(half_of_dots<0>() * _mm512_load_pd(gallery_weights), weight, low);
    high = _mm512_fmadd_pd(half_of_dots<1>() * _mm512_load_pd(gallery_weights + 8), weight, high);
  }
  [[RANKFOLD_AVX512]] void store(double* scores) const {
    _mm512_storeu_pd(scores, low);
    _mm512_storeu_pd(scores + 8, high);
  }

  // GCC 12 wrongly warns of an uninitialised value in the forms without a mask.
  template <int half>
  [[RANKFOLD_AVX512]] __m512d half_of_dots() const {
    return _mm512_maskz_cvtepi32_pd(0xff, _mm512_maskz_extracti32x8_epi32(0xff, dots, half));
  }
};
#endif

using PanelScores = double[panel_rows];

/// One vector of the panel's rows, from `row` on, against `count` probes.
template <Isa isa, int count>
void score_vector(const Layout& layout, const ProbeChunk* probes, const PanelChunk* panel, int row,
                  PanelScores* scores) {
  const Index item_chunks = layout.item_chunks();
  Running<isa> running[count];
  for (Index chunk = 0; chunk < item_chunks;) {
    const Index member_end = chunk + layout.chunks;
#pragma GCC unroll 4
    for (int i = 0; i < count; ++i) running[i].start_member();
    while (chunk < member_end) {
      for (const Index end = std::min(chunk + layout.segment_chunks, member_end); chunk < end; ++chunk) {
#pragma GCC unroll 8
        for (int pair = 0; pair < chunk_dims / 2; ++pair) {
#pragma GCC unroll 4
          for (int i = 0; i < count; ++i) {
            running[i].add_pair(&panel[chunk].values[pair][0][0] + 2 * row,
                                probes[i * item_chunks + chunk].values + 2 * pair);
          }
        }
      }
#pragma GCC unroll 4
      for (int i = 0; i < count; ++i) {
        running[i].end_segment(panel[chunk - 1].weights + row, probes[i * item_chunks + chunk - 1].weight);
      }
    }
  }
#pragma GCC unroll 4
  for (int i = 0; i < count; ++i) running[i].store(scores[i] + row);
}

}  // namespace

void score_panel(const Layout& layout, const ProbeChunk* probes, Index probe_count, const PanelChunk* panel, int rows,
                 double* scores, Index pitch) {
  vectorised([&]<Isa isa>(IsaTag<isa>) {
    for (Index probe = 0; probe < probe_count;) {
      const int count = probe + probes_at_once <= probe_count ? probes_at_once : 1;
      const ProbeChunk* first = probes + probe * layout.item_chunks();
      PanelScores found[probes_at_once];
      for (int row = 0; row < rows; row += Running<isa>::rows) {
        if (count == 1) {
          score_vector<isa, 1>(layout, first, panel, row, found);
        } else {
          score_vector<isa, probes_at_once>(layout, first, panel, row, found);
        }
      }
      for (int i = 0; i < count; ++i, ++probe) std::copy_n(found[i], rows, scores + probe * pitch);
    }
  });
}

}  // namespace rankfold::score
