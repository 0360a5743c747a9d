#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "core/dtype.hpp"
#include "core/shape.hpp"

namespace rankfold::io {

/// An array that can be read in parts. Whatever the file holds, reads give C order and the host's byte order.
/// Several threads read at once, each a few mebibytes at a time, and a range may start or end inside a row.
class Source {
 public:
  virtual ~Source() = default;

  /// As the user wrote it.
  const std::string& name() const { return name_; }
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  /// The number of elements.
  Index size() const { return size_; }

  virtual void read(Range elements, std::byte* destination) const = 0;
  /// Short runs that lie close together are read in one sweep.
  virtual void read_rectangle(const Rectangle& part, std::byte* destination) const;

  /// Whether a read only copies bytes, and so costs no more when it is cut into several.
  virtual bool is_plain() const { return false; }

  /// What the user should be told of how the file was understood.
  virtual std::vector<std::string> notices() const { return {}; }

 protected:
  Source(std::string name, DType dtype, Shape shape)
      : name_(std::move(name)), dtype_(dtype), shape_(std::move(shape)), size_(element_count(shape_, name_)) {}

 private:
  std::string name_;
  DType dtype_;
  Shape shape_;
  Index size_;
};

/// Throws an InputError that says `problem`, and shows the two sources' shapes one above the other.
[[noreturn]] void reject_shapes(std::string_view problem, const Source& first, const Source& second);

}  // namespace rankfold::io
