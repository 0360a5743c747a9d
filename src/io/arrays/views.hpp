#pragma once

// Sources and sinks that stand for others.

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "io/sink.hpp"
#include "io/source.hpp"
#include "rankfold/arrays.hpp"

namespace rankfold::io {

// Choosing among the arrays that one file holds.

/// The input as the user wrote it: FILE, or FILE:PART.
inline std::string with_part(const std::string& path, const std::string& part) {
  return part.empty() ? path : path + ":" + part;
}

/// Throws the InputError for a `wanted` that is not among `names`, or is empty where several could be meant. It lists
/// them, each with `describe(position)`. `kind` is what the format calls one, such as "tensor".
[[noreturn]] void reject_part(const std::string& path, const std::string& wanted, std::string_view kind,
                              const std::vector<std::string>& names,
                              const std::function<std::string(std::size_t)>& describe);

// Arrays that a caller's code reads or writes in boxes, such as those of h5py and Zarr.

std::unique_ptr<Source> streamed_source(std::string name, Reader reader);

/// Each of several ranks gets whole chunks to write, since two that share one could undo each other's writes.
std::unique_ptr<Sink> streamed_sink(std::string name, Writer writer, int ranks);

/// `stored` with its axes in reverse order, like NumPy's `.T`: the columns of a table as rows, or a Fortran-ordered
/// array in C order. It must not be spread over the ranks.
std::unique_ptr<Source> transposed(std::shared_ptr<const Source> stored);

/// An array of `shape` whose axis i is the stored one's `order[i]` or, where that is negative, repeats it.
std::unique_ptr<Source> rearranged(std::shared_ptr<const Source> stored, std::vector<Index> order, const Shape& shape);
/// For such an order: what a box needs of the stored array, and the steps through that along each of the box's axes.
Box stored_box(const Box& box, const std::vector<Index>& order, std::size_t stored_axes);
Shape strides_along(const std::vector<Index>& order, const Shape& stored_strides);

/// All the elements along one axis, in an order that finishes each chunk of `model`, of the same shape, before the
/// next.
std::unique_ptr<Source> chunk_by_chunk(std::shared_ptr<const Source> stored, const Source& model);

}  // namespace rankfold::io
