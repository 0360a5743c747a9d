#include "kernels/nearest/winding.hpp"
#include "kernels/tree/cuda_support.hpp"

namespace rankfold::nearest {
namespace {

template <class T>
__global__ void __launch_bounds__(tree::block_threads) cast_rays(Classification<T> job) {
  if (tree::wide_thread_number() < job.count()) job(tree::wide_thread_number());
}

}  // namespace

template <class T>
void classify(const Gpu& gpu, const Classification<T>& job) {
  tree::launch_threads(gpu, "finding signs", cast_rays<T>, job.count(), job);
}

template void classify(const Gpu&, const Classification<float>&);
template void classify(const Gpu&, const Classification<double>&);

}  // namespace rankfold::nearest
