#include "core/parallel.hpp"
#include "core/simd.hpp"
#include "kernels/nearest/winding.hpp"

namespace rankfold::nearest {

template <class T>
void classify(const Cpu& cpu, const Classification<T>& job) {
  constexpr Index chunk = 1024;
  parallel_for(cpu.threads(), job.count(), chunk, [&](Range part, int) {
    vectorised([&](auto) {
      for (Index place = part.begin; place < part.end; ++place) job(place);
    });
  });
}

template void classify(const Cpu&, const Classification<float>&);
template void classify(const Cpu&, const Classification<double>&);

}  // namespace rankfold::nearest
