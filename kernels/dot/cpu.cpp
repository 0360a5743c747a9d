#include <algorithm>
#include <vector>

#include "core/cpu/parallel.hpp"
#include "kernels/dot/dot.hpp"
#include "kernels/exact/products.hpp"

namespace rankfold::dot {

void accumulate(const Cpu& cpu, Operand a, Operand b, Index count, std::int64_t* limbs) {
  constexpr Index chunk_size = 32 * kibibyte;
  std::vector<exact::Accumulator> parts(cpu.threads());
  parallel_for(cpu.threads(), count, chunk_size,
               [&](Range chunk, int thread) { exact::merge(parts[thread], exact::sum_of_products(a, b, chunk)); });
  exact::Accumulator total = exact::from_limbs({limbs, exact::limb_count});
  for (const exact::Accumulator& part : parts) exact::merge(total, part);
  std::ranges::copy(total.limbs, limbs);
}

}  // namespace rankfold::dot
