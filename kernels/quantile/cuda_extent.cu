#include "kernels/exact/cuda_sweep.cuh"
#include "kernels/quantile/cuda_extent.cuh"

namespace rankfold::quantile {
namespace {

template <class T>
__global__ void __launch_bounds__(exact::sweep_threads)
    widen_extent(const T* values, Index size, std::int64_t* keys, Among among) {
  auto extent = Extent<T>::of(among);
  exact::sweep(values, size, [&](T value) { extent.add(value); });
  publish(extent, keys);
}

}  // namespace

void widen(const Gpu& gpu, const void* values, DType dtype, Index size, std::int64_t* keys, Among among) {
  visit(dtype, [&]<class T>(T) {
    exact::launch_sweep(gpu, "finding the range", widen_extent<T>, size * size_of(dtype), 0,
                        static_cast<const T*>(values), size, keys, among);
  });
}

}  // namespace rankfold::quantile
