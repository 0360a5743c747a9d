#pragma once

#include <memory>

#include "core/device.hpp"
#include "core/floats.hpp"

namespace rankfold::score {

/// A table of float16 rows in device memory.
struct HalfRows {
  const Half* values;
  Index count;
};

/// Float16 matrix products through cuBLASLt, which is loaded when the first of these is made.
class HalfProduct {
 public:
  /// A RunError if cuBLASLt is not installed.
  explicit HalfProduct(const Gpu& gpu);
  ~HalfProduct();

  /// `products[probe * pitch + row]` becomes the dot product of the two rows, summed in float32 to within
  /// summation_error(columns). `columns` is a multiple of 64, and `pitch` of 4.
  void multiply(HalfRows probes, HalfRows gallery, Index columns, float* products, Index pitch) const;

 private:
  class Session;
  std::unique_ptr<Session> session_;
};

}  // namespace rankfold::score
