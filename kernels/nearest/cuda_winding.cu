#include "core/gpu/cuda_for_each.cuh"
#include "kernels/nearest/winding.hpp"

namespace rankfold::nearest {

template <class T>
void classify(const Gpu& gpu, const Classification<T>& job) {
  for_each(gpu, job.count(), job);
}

template void classify(const Gpu&, const Classification<float>&);
template void classify(const Gpu&, const Classification<double>&);

}  // namespace rankfold::nearest
