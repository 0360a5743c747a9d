#include <algorithm>

#include "core/gpu/cuda_launch.cuh"
#include "kernels/denoise/arithmetic.hpp"
#include "kernels/denoise/cuda_paths.hpp"

namespace rankfold::denoise {
namespace {

constexpr int convert_threads = 256;
constexpr int convert_blocks_per_multiprocessor = 32;

template <class Stored, class Real>
__global__ void convert_kernel(const Stored* __restrict__ input, Real* __restrict__ output, Index count) {
  const Index stride = Index{gridDim.x} * blockDim.x;
#pragma unroll 4
  for (Index i = Index{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += stride) {
    output[i] = converted<Real>(input[i]);
  }
}

template <class Real>
Index scratch_for(const Gpu& gpu, const Recipe& recipe, Index rows) {
  return ShortRows<Real>::suit(gpu, recipe) ? 0 : LongRows<Real>::scratch_bytes(recipe, rows);
}

template <class Real>
void apply_as(const Gpu& gpu, const Recipe& recipe, const Signals& signals, std::int64_t* invalid, Scratch scratch) {
  const bool as_stored = signals.dtype == dtype_of<Real>;
  if (!as_stored) convert(gpu, signals, recipe.samples);
  const Rows<Real> rows{static_cast<const Real*>(as_stored ? signals.input : signals.output),
                        static_cast<Real*>(signals.output), signals.rows,
                        reinterpret_cast<unsigned long long*>(invalid), signals.findings};
  if (!rows.findings.rows && RegisterRows<Real>::suit(recipe, rows))
    return RegisterRows<Real>::apply(gpu, recipe, rows);
  if (!rows.findings.rows && MirroredRows<Real>::suit(recipe)) return MirroredRows<Real>::apply(gpu, recipe, rows);
  if (ShortRows<Real>::suit(gpu, recipe)) return ShortRows<Real>::apply(gpu, recipe, rows);
  LongRows<Real>::apply(gpu, recipe, rows, scratch);
}

}  // namespace

Index scratch_bytes(const Gpu& gpu, const Recipe& recipe, DType dtype, Index rows) {
  return (working_type(dtype) == DType::float32 ? scratch_for<float> : scratch_for<double>)(gpu, recipe, rows);
}

void apply(const Gpu& gpu, const Recipe& recipe, const Signals& signals, std::int64_t* invalid, Scratch scratch) {
  if (signals.rows == 0) return;
  const auto run = working_type(signals.dtype) == DType::float32 ? apply_as<float> : apply_as<double>;
  run(gpu, recipe, signals, invalid, scratch);
}

void convert(const Gpu& gpu, const Signals& signals, Index samples) {
  const Index count = signals.rows * samples;
  const Index blocks =
      std::min<Index>(ceil_div(count, convert_threads), gpu.info().multiprocessors * convert_blocks_per_multiprocessor);
  visit(signals.dtype, [&]<class Stored>(Stored) {
    using Real = WorkingType<Stored>;
    launch(gpu, "converting signals", convert_kernel<Stored, Real>, {blocks, convert_threads},
           static_cast<const Stored*>(signals.input), static_cast<Real*>(signals.output), count);
  });
}

}  // namespace rankfold::denoise
