#include "core/cpu/parallel.hpp"
#include "core/cpu/simd.hpp"
#include "kernels/generate/values.hpp"

namespace rankfold::generate {

void fill(const Cpu& cpu, const Recipe& recipe, Range elements, std::byte* destination) {
  constexpr Index chunk_groups = 8192;
  const Range groups = groups_of(recipe, elements);
  parallel_for(cpu.threads(), groups.size(), chunk_groups, [&](Range chunk, int) {
    vectorised([&](auto) {
      const Recipe own = recipe;  // a copy that the stores cannot alias
      for (Index i = chunk.begin; i < chunk.end; ++i) fill_group(own, groups.begin + i, elements, destination);
    });
  });
}

}  // namespace rankfold::generate
