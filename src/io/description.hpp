#pragma once

// What a file says of an array besides its values.

#include <array>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "io/file/stored_object.hpp"
#include "io/meaning.hpp"

namespace rankfold::io {

struct Attribute {
  /// A long double holds every value of every element type.
  std::vector<long double> numbers;
  DType dtype = DType::float64;
  std::vector<std::string> texts;
  Shape shape;
  /// From HDF5, the encoded type and the stored bytes of a value of fixed size, so that any can be copied.
  std::string hdf5_type;
  std::string hdf5_bytes;

  static Attribute of(std::string text) { return {.texts = {std::move(text)}}; }
  /// Whether its value could be read, as one of references or of variable length cannot.
  bool is_read() const { return !numbers.empty() || !texts.empty() || !hdf5_type.empty(); }
  /// Empty unless it is one text.
  std::string text() const { return texts.size() == 1 ? texts[0] : std::string(); }
  bool operator==(const Attribute&) const = default;
};

using AttributeMap = std::map<std::string, Attribute>;

/// What an output may keep of its input.
struct Description {
  /// Without those that reading has applied, such as a scale.
  AttributeMap attributes;
  /// Those of the file's root, such as ann-benchmarks' "distance".
  AttributeMap file_attributes;
  /// A name for each axis, some of which may be empty; or none.
  std::vector<std::string> axes;
  /// The names of the columns, if they were read with `header`; or none.
  std::vector<std::string> columns;
};

/// What a caller's array knows of itself, as a file would.
struct Labels {
  AttributeMap attributes;
  std::function<std::vector<Axis>(bool with_coordinates)> axes;
  /// It is a NetCDF variable, whose type has a fill value by default.
  bool has_default_fill = false;
  StoredObjects objects;
  /// As in Meaning.
  std::vector<Index> chunk;
};

/// An axis of an output. One of its own has its coordinates, and one that it keeps of an input only the name.
struct OutputAxis {
  std::string name;
  Attribute coordinates;
};

/// Where a raster lies: its outer corner, and the side of a cell.
struct Placement {
  double west = 0, north = 0, side = 1;
  CoordinateSystem system;
};

/// An affine map of points, by the first three rows of its matrix.
using Motion = std::array<std::array<double, 4>, 3>;

/// How much of an input's description holds for an output.
enum class Likeness {
  none,
  place,     ///< its columns and axes, their coordinates, and the attributes of its file
  quantity,  ///< also its own attributes
};

}  // namespace rankfold::io
