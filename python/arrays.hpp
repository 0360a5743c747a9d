#pragma once

// Python's arrays as the library's inputs and outputs.

#include <nanobind/ndarray.h>

#include "python/call.hpp"
#include "rankfold/arrays.hpp"

namespace rankfold::python {

/// A packed array that came through DLPack or the buffer protocol.
struct Array {
  Array(nb::handle exported, const char* role, bool is_whole, bool written);

  nb::ndarray<nb::ro> owner;
  View view;
  std::optional<int> gpu;
  bool whole;
};

/// An array that is reached through a function: `move(start, extent)` returns a box, or `move(start, extent, bytes)`
/// stores one.
struct Streamed {
  DType dtype;
  Shape shape;
  nb::callable move;
  Index chunk_rows;
  /// None, or a Labels of _labels.py.
  nb::object labels;
};

/// Makes an output's array: a function of a type's name and a shape that returns an Array and keeps it.
struct Wanted {
  nb::callable allocate;
  bool unasked;
};

/// From an Array, a Streamed or a Tree, which must outlive it.
Input input_of(nb::handle value, Call& call);
/// From an Array, a Streamed or a Wanted.
Output output_of(nb::handle value, Call& call);

/// The element type with NumPy's name `name`, of the argument `role`.
DType dtype_named(const std::string& name, const char* role);

/// An array on a GPU, for the libraries whose own cannot be written to.
nb::ndarray<nb::array_api> allocate_on_gpu(int ordinal, const std::string& dtype_name, const Shape& shape);

}  // namespace rankfold::python
