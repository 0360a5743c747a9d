#pragma once

// The formats of similarity-search benchmarks.

#include "io/output/output_format.hpp"

namespace rankfold::io {

/// .fvecs, .ivecs and .bvecs: each vector is its length, then its values.
std::unique_ptr<Source> open_vecs(const std::string& path, DType dtype);

/// .fbin, .f16bin, .ibin, .i8bin and .u8bin: the number of vectors, their length, then the values.
std::unique_ptr<Source> open_bin(const std::string& path, DType dtype);

enum class VectorLayout { vecs, bin };

/// A vector for each row, narrowed to `stored`: float32 or int32. A value that it cannot hold is an InputError.
std::unique_ptr<OutputFormat> vector_output(OutputSpec spec, VectorLayout layout, DType stored);

}  // namespace rankfold::io
