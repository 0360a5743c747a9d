#pragma once

// Files that are a header and a plain array.

#include <string>

#include "io/formats.hpp"
#include "io/output/output_format.hpp"

namespace rankfold::io {

/// NumPy's limit.
inline constexpr std::size_t most_axes = 64;

// NumPy's .npy, versions 1 to 3.

std::unique_ptr<Source> open_npy(const std::string& path, const ReadOptions& options);

/// The header is the one that numpy.save writes, to the byte.
std::unique_ptr<OutputFormat> npy_output(OutputSpec spec);

/// The part names the tensor, unless the file holds only one.
std::unique_ptr<Source> open_safetensors(const std::string& path, const ReadOptions& options);

// The formats of similarity-search benchmarks.

/// .fvecs, .ivecs and .bvecs: each vector is its length, then its values.
std::unique_ptr<Source> open_vecs(const std::string& path, DType dtype);

/// .fbin, .f16bin, .ibin, .i8bin and .u8bin: the number of vectors, their length, then the values.
std::unique_ptr<Source> open_bin(const std::string& path, DType dtype);

enum class VectorLayout { vecs, bin };

/// A vector for each row, narrowed to `stored`: float32 or int32. A value that it cannot hold is an InputError.
std::unique_ptr<OutputFormat> vector_output(OutputSpec spec, VectorLayout layout, DType stored);

// Formats that are known and not read. Taken as raw values, they would give garbage.

/// If the file or folder is of such a format, throws an InputError that names it and the way through Python.
void reject_unread_format(const std::string& path);

}  // namespace rankfold::io
