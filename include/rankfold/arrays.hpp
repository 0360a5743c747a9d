#pragma once

// Where a job's inputs come from, and where its outputs go.

#include <concepts>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <variant>

#include "rankfold/types.hpp"

namespace rankfold {

/// Host memory, or that of the context's GPU.
enum class Place { host, gpu };

/// A packed array in C order, which the caller owns.
template <class Void>
struct BasicView {
  Void* data = nullptr;
  DType dtype = DType::float32;
  Shape shape;
  Place place = Place::host;
};
using View = BasicView<void>;
using ConstView = BasicView<const void>;

template <class T>
concept Number = std::is_arithmetic_v<T> && !std::is_same_v<std::remove_const_t<T>, bool>;

/// `view(points.data(), {n, 3})`
template <Number T>
auto view(T* data, Shape shape, Place place = Place::host) {
  using Void = std::conditional_t<std::is_const_v<T>, const void, void>;
  return BasicView<Void>{data, dtype_of<std::remove_const_t<T>>, std::move(shape), place};
}

/// A file of raw little-endian values. One extent may be -1, and with no shape it is flat.
struct RawFile {
  std::string path;
  DType dtype = DType::uint8;
  std::optional<Shape> shape;
  /// The values are bfloat16, whatever `dtype` says, and read as float32.
  bool bfloat16 = false;
};

/// An array of any size that is fetched in boxes, packed in host memory, on the calling thread.
struct Reader {
  DType dtype = DType::float32;
  Shape shape;
  std::function<void(const Shape& start, const Shape& extent, void* values)> read;
};

/// The same, for an output.
struct Writer {
  DType dtype = DType::float32;
  Shape shape;
  std::function<void(const Shape& start, const Shape& extent, const void* values)> write;
  /// Ranks write to one store, and never two of them to the same run of this many rows.
  Index chunk_rows = 1;
};

/// Makes room for an output once its type and shape are known.
using Allocator = std::function<View(DType dtype, const Shape& shape)>;

namespace io {
struct Labels;
}

namespace algorithms {
class KeptCloud;
class KeptGallery;
}  // namespace algorithms

/// A copy of some points with their search tree, from Context::tree. Copies share it, and any thread may use it.
struct Tree {
  std::shared_ptr<const algorithms::KeptCloud> cloud;
  /// The copy, which lasts as long as the tree: all the points or, if several ranks built it, this one's.
  ConstView points;
  bool whole = true;
};

/// A copy of some vectors with what `search` makes of them, from Context::gallery. It is shared as a Tree is.
struct Gallery {
  std::shared_ptr<const algorithms::KeptGallery> kept;
  /// The copy: all the rows or, if several ranks built it, this one's.
  ConstView rows;
  bool whole = true;
};

/// What a line of a table is that starts as a comment does, and could be a row.
enum class Comments { skip, data };

/// A file, a view, a reader, a tree or a gallery; or nothing.
struct Input {
  Input() = default;
  template <std::convertible_to<std::filesystem::path> Path>
  Input(const Path& path) : origin(std::filesystem::path(path).string()) {}
  Input(RawFile file) : origin(std::move(file)) {}
  Input(ConstView array) : origin(std::move(array)) {}
  Input(const View& array) : origin(ConstView{array.data, array.dtype, array.shape, array.place}) {}
  Input(Reader reader) : origin(std::move(reader)) {}
  Input(Tree tree) : origin(std::move(tree)) {}
  Input(Gallery gallery) : origin(std::move(gallery)) {}

  explicit operator bool() const { return origin.index() != 0; }

  std::variant<std::monostate, std::string, RawFile, ConstView, Reader, Tree, Gallery> origin;
  /// With a communicator, a view is this rank's rows unless this is set. Anything else is always the whole.
  bool whole = false;
  /// For files: give the values as they are stored, without what the file says of missing values and packing.
  bool stored = false;
  /// For tables: the first line is a header, even if it holds numbers.
  bool header = false;
  /// Heed no names of columns or axes, units, coordinates or coordinate system.
  bool ignore_metadata = false;
  /// For tables. By default such a line is an error.
  std::optional<Comments> comments;
  /// For the Python module: what a reader's array says of itself.
  std::shared_ptr<const io::Labels> labels;
};

/// Marks a view that is the same on every rank.
inline Input whole(Input input) {
  input.whole = true;
  return input;
}

/// An axis of an input: its number, which counts from the end if it is negative, or the name that the input gives it.
using AxisKey = std::variant<Index, std::string>;

/// A file, a view, a writer, an allocator or a vector; or nothing, if the output is not wanted.
struct Output {
  Output() = default;
  template <std::convertible_to<std::filesystem::path> Path>
  Output(const Path& path) : destination(std::filesystem::path(path).string()) {}
  Output(View array) : destination(std::move(array)) {}
  Output(Writer writer) : destination(std::move(writer)) {}
  Output(Allocator allocate) : destination(std::move(allocate)) {}
  /// The vector is resized to hold the output, which must be of its type.
  template <Number T>
  Output(std::vector<T>& values)
      : destination(Allocator([&values](DType /*dtype*/, const Shape& shape) {
          Index count = 1;
          for (const Index extent : shape) count *= extent;
          values.resize(count);
          return view(values.data(), shape);
        })) {}

  explicit operator bool() const { return destination.index() != 0; }

  std::variant<std::monostate, std::string, View, Writer, Allocator> destination;
  /// For the Python module: it is made only since the caller did not decline it, and where a writer's array is stored.
  bool unasked = false;
  std::shared_ptr<const io::Labels> labels;
};

}  // namespace rankfold
