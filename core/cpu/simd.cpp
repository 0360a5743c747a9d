#include "core/cpu/simd.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "core/checks.hpp"

namespace rankfold {
namespace {

constexpr std::array<const char*, 3> isa_names{"baseline", "avx2", "avx512"};

Isa supported_isa() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2")) {
    const bool wide = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    return wide ? Isa::avx512 : Isa::avx2;
  }
#endif
  return Isa::baseline;
}

Isa allowed_isa() {
  const char* limit = std::getenv("RANKFOLD_ISA");
  return limit ? static_cast<Isa>(choose("RANKFOLD_ISA", limit, {isa_names.begin(), isa_names.end()})) : Isa::avx512;
}

}  // namespace

Isa best_isa() {
  static const Isa best = std::min(supported_isa(), allowed_isa());
  return best;
}

std::string_view name_of(Isa isa) { return isa_names[static_cast<std::size_t>(isa)]; }

}  // namespace rankfold
