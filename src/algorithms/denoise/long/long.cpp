#include "algorithms/denoise/long/signals.hpp"
#include "algorithms/denoise/routes.hpp"

namespace rankfold::algorithms {

DenoiseTotals denoise_in_time(Job& job, const DenoiseWork& work, const Cutting& cutting, Envelope* envelope) {
  DenoiseTotals totals;
  for (Index slab = 0; slab < work.slabs; ++slab) {
    for (Index first = 0; first < work.width; first += cutting.width) {
      const Range columns{first, std::min(first + cutting.width, work.width)};
      const auto denoise = [&]<class Real>(Real) {
        LongSignals<Real> group(job, work, cutting, slab, columns);
        analyse(group);
        synthesise(group, totals, envelope);
      };
      work.working() == DType::float32 ? denoise(float{}) : denoise(double{});
    }
  }
  return totals;
}

}  // namespace rankfold::algorithms
