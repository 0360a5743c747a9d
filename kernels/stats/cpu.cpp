#include <algorithm>
#include <array>
#include <utility>

#include "core/cpu/parallel.hpp"
#include "kernels/exact/products.hpp"
#include "kernels/stats/stats.hpp"

namespace rankfold::stats {

void accumulate(const Cpu& cpu, const void* values, DType dtype, Index size, std::int64_t* limbs, std::int64_t* keys) {
  constexpr Index chunk_size = 32 * kibibyte;
  const exact::Operand array{values, dtype};
  const std::array factors{exact::Operand{nullptr, dtype}, array};
  std::vector<std::array<exact::Accumulator, 2>> parts(cpu.threads());
  parallel_for(cpu.threads(), size, chunk_size, [&](Range chunk, int thread) {
    for (int power = 0; power < 2; ++power) {
      exact::merge(parts[thread][power], exact::sum_of_products(array, factors[power], chunk));
    }
  });
  for (int power = 0; power < 2; ++power) {
    std::int64_t* own = limbs + power * exact::limb_count;
    exact::Accumulator total = exact::from_limbs({own, exact::limb_count});
    for (const auto& part : parts) exact::merge(total, power == 0 ? part[0] : exact::finite_part(part[1]));
    total.limbs[exact::positive_infinity_limb] += std::exchange(total.limbs[exact::negative_infinity_limb], 0);
    std::ranges::copy(total.limbs, own);
  }
  quantile::widen(cpu, values, dtype, size, keys);
}

}  // namespace rankfold::stats
