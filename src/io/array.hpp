#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "core/device.hpp"
#include "core/dtype.hpp"
#include "core/shape.hpp"

namespace rankfold::io {

/// Part of an array that lies packed in this rank's memory.
struct Memory {
  std::byte* data = nullptr;
  Rectangle held;
  /// Null for host memory.
  const Gpu* gpu = nullptr;
  /// Empty if the memory is the caller's.
  std::shared_ptr<const void> owner;

  /// `part` of the array, which must be held, as a part of what is at `data`.
  Rectangle locate(const Rectangle& part) const {
    return {held.packed_position(part.first), part.rows, part.columns, held.contiguous() ? part.pitch : held.columns};
  }
};

/// What sources and sinks have in common.
class Array {
 public:
  virtual ~Array() = default;

  /// As the user wrote it, or else its part in the job.
  const std::string& name() const { return name_; }
  void rename(std::string name) { name_ = std::move(name); }
  DType dtype() const { return dtype_; }
  /// Of the whole, over all ranks.
  const Shape& shape() const { return shape_; }
  /// The number of elements.
  Index size() const { return size_; }
  /// The first extent. A single value is one row.
  Index row_count() const { return shape_.empty() ? 1 : shape_.front(); }
  Range elements_of(Range rows) const {
    const Index row_size = size_ == 0 ? 0 : size_ / row_count();
    return {rows.begin * row_size, rows.end * row_size};
  }

  /// The rows that each rank holds, and alone may touch. If this is empty, any rank reaches them all.
  const std::vector<Range>& shares() const { return shares_; }
  bool is_distributed() const { return !shares_.empty(); }
  /// The elements that `rank` may touch.
  Range reach_of(int rank) const { return is_distributed() ? elements_of(shares_[rank]) : Range{0, size_}; }

  /// Where it lies, if it is in memory and so can be used in place.
  virtual const Memory* memory() const { return nullptr; }
  /// Whether that is the device's memory.
  bool is_on(const Device& device) const { return memory() && (memory()->gpu != nullptr) == device.is_gpu(); }
  /// A part of it that was copied to the job's device, though it lies elsewhere.
  virtual const Memory* held_copy() const { return nullptr; }
  /// Whether only the job's own thread may touch it: for a caller's code, and for a caller's stream.
  virtual bool needs_calling_thread() const { return false; }

 protected:
  Array(std::string name, DType dtype, Shape shape, std::vector<Range> shares = {})
      : name_(std::move(name)),
        dtype_(dtype),
        shape_(std::move(shape)),
        size_(element_count(shape_, name_)),
        shares_(std::move(shares)) {}

 private:
  std::string name_;
  DType dtype_;
  Shape shape_;
  Index size_;
  std::vector<Range> shares_;
};

}  // namespace rankfold::io
