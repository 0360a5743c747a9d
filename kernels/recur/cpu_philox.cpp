// Runs Philox on one block in each 64-bit element of a vector. Compilers do not find the 32 x 32 -> 64 bit vector
// multiplication by themselves.

#include "kernels/recur/cpu_philox.hpp"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "core/cpu/simd.hpp"
#include "core/math/philox.hpp"
#include "kernels/recur/pieces.hpp"

namespace rankfold::recur {
namespace {

constexpr Index batch_blocks = 256;

// Each of these writes `blocks` to `words`, and may go on to the end of a vector.

void generate(IsaTag<Isa::baseline> /*isa*/, std::uint64_t seed, Index chain, Range blocks, std::uint32_t* words) {
  for (Index block = blocks.begin; block < blocks.end; ++block) {
    words = std::ranges::copy(philox(block, chain, seed), words).out;
  }
}

#ifdef __x86_64__
using Four = std::uint64_t __attribute__((vector_size(32)));
using Eight = std::uint64_t __attribute__((vector_size(64)));

// The AVX-512 intrinsics are the masked ones because GCC 12 warns, wrongly, about the plain ones.
struct Multiply {
  [[RANKFOLD_AVX2]] WideProduct<Four> operator()(const Four& a, std::uint32_t b) const {
    const auto product = Four(_mm256_mul_epu32(__m256i(a), _mm256_set1_epi64x(b)));
    return {product >> 32, product};
  }
  [[RANKFOLD_AVX512]] WideProduct<Eight> operator()(const Eight& a, std::uint32_t b) const {
    const auto product = Eight(_mm512_maskz_mul_epu32(0xff, __m512i(a), _mm512_set1_epi64(b)));
    return {product >> 32, product};
  }
};

[[RANKFOLD_AVX2]] void store_interleaved(const Four& a, const Four& b, std::uint32_t* words) {
  _mm256_store_si256(reinterpret_cast<__m256i*>(words), _mm256_unpacklo_epi64(__m256i(a), __m256i(b)));
  _mm256_store_si256(reinterpret_cast<__m256i*>(words) + 1, _mm256_unpackhi_epi64(__m256i(a), __m256i(b)));
}

[[RANKFOLD_AVX512]] void store_interleaved(const Eight& a, const Eight& b, std::uint32_t* words) {
  _mm512_store_si512(words, _mm512_maskz_unpacklo_epi64(0xff, __m512i(a), __m512i(b)));
  _mm512_store_si512(words + 16, _mm512_maskz_unpackhi_epi64(0xff, __m512i(a), __m512i(b)));
}

template <Isa isa>
void generate(IsaTag<isa> /*isa*/, std::uint64_t seed, Index chain, Range blocks, std::uint32_t* words) {
  using Vector = std::conditional_t<isa == Isa::avx512, Eight, Four>;
  constexpr int width = sizeof(Vector) / sizeof(std::uint64_t);
  Vector counters{};
  // Interleaving works within 16 bytes, so this order of the counters leaves the blocks in theirs.
  for (int i = 0; i < width; ++i) counters[i] = blocks.begin + i / 2 + i % 2 * (width / 2);
  const Vector chains = Vector{} + static_cast<std::uint64_t>(chain);
  for (Index done = 0; done < blocks.size(); done += width, counters += width) {
    const auto block = philox_rounds<Vector>({counters, counters >> 32, chains, chains >> 32}, seed, Multiply{});
    const Vector front = (block[0] & 0xffffffff) | block[1] << 32;
    const Vector back = (block[2] & 0xffffffff) | block[3] << 32;
    store_interleaved(front, back, words + done * philox_words);
  }
}
#endif

}  // namespace

void add_random_increments(std::uint64_t seed, Index chain, Range values, std::uint64_t* sums) {
  vectorised([=](auto isa) {
    alignas(64) std::uint32_t words[batch_blocks * philox_words];
    for (Index first = values.begin; first < values.end;) {
      const Index first_block = first / philox_words;
      const Index end = std::min(values.end, (first_block + batch_blocks) * philox_words);
      generate(isa, seed, chain, {first_block, ceil_div(end, philox_words)}, words);
      const std::uint32_t* from = words + first % philox_words;
      std::uint64_t* to = sums + (first - values.begin);
      for (Index i = 0; i < end - first; ++i) to[i] += random_increment(from[i]);
      first = end;
    }
  });
}

}  // namespace rankfold::recur
