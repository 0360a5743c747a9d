#pragma once

#include <string_view>

// The instruction sets as function attributes, for helpers that use intrinsics.
#define RANKFOLD_AVX2 gnu::target("avx2,fma,bmi2,f16c")
#define RANKFOLD_AVX512 gnu::target("avx2,fma,bmi2,f16c,avx512f,avx512bw,avx512dq,avx512vl")

namespace rankfold {

enum class Isa { baseline, avx2, avx512 };

/// The widest instruction set that this CPU has, and that the variable RANKFOLD_ISA allows.
Isa best_isa();
std::string_view name_of(Isa isa);

template <Isa set>
struct IsaTag {
  static constexpr Isa isa = set;
  static constexpr int vector_bytes = set == Isa::avx512 ? 64 : set == Isa::avx2 ? 32 : 16;
};

namespace detail {

#ifdef __x86_64__
template <class Body>
[[RANKFOLD_AVX2, gnu::flatten]] void run_with_avx2(Body& body) {
  body(IsaTag<Isa::avx2>{});
}

template <class Body>
[[RANKFOLD_AVX512, gnu::flatten]] void run_with_avx512(Body& body) {
  body(IsaTag<Isa::avx512>{});
}
#endif

}  // namespace detail

/// Compiles `body`, and all that it calls and can inline, once for each instruction set, and runs the best. Call it
/// inside parallel_for, not around it: `vectorised([&](auto tag) { for (...) ... })`.
template <class Body>
void vectorised(Body&& body) {
#ifdef __x86_64__
  if (best_isa() == Isa::avx512) return detail::run_with_avx512(body);
  if (best_isa() == Isa::avx2) return detail::run_with_avx2(body);
#endif
  body(IsaTag<Isa::baseline>{});
}

}  // namespace rankfold
