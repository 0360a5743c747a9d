#include <algorithm>
#include <cstring>

#include "io/arrays/views.hpp"

namespace rankfold::io {
namespace {

// A block is read as stored and then turned, so it should stay in the cache.
constexpr Index cached_block_bytes = 256 * kibibyte;
// A read that goes through a caller's code, or waits for a GPU, costs more than leaving the cache does.
constexpr Index costly_block_bytes = 8 * mebibyte;
constexpr Index least_block_columns = 16;

/// destination[row * pitch + column] = block[column * rows + row], in elements of `width` bytes.
template <Index width>
void turn(const std::byte* block, Index rows, Index columns, std::byte* destination, Index pitch) {
  for (Index row = 0; row < rows; ++row) {
    for (Index column = 0; column < columns; ++column) {
      std::memcpy(destination + (row * pitch + column) * width, block + (column * rows + row) * width, width);
    }
  }
}

/// Rows are the first axis of the view, which is the last as stored; columns are the other axes, flattened.
class TransposedSource final : public Source {
 public:
  explicit TransposedSource(std::shared_ptr<const Source> stored)
      : Source(stored->name(), stored->dtype(), Shape(stored->shape().rbegin(), stored->shape().rend())),
        stored_(std::move(stored)) {}

  void read(Range elements, std::byte* destination) const override {
    if (shape().size() < 2) return stored_->read(elements, destination);
    // Part of a row, whole rows, and part of a row.
    for (Index next = elements.begin; next < elements.end;) {
      const Index width = size() / shape()[0];
      const Index column = next % width;
      const Index columns = std::min(width - column, elements.end - next);
      const Index rows = columns == width ? (elements.end - next) / width : 1;
      read_block({next / width, next / width + rows}, {column, column + columns},
                 destination + (next - elements.begin) * size_of(dtype()));
      next += rows * columns;
    }
  }

  std::vector<std::string> notices() const override { return stored_->notices(); }
  bool needs_calling_thread() const override { return stored_->needs_calling_thread(); }

 private:
  /// Where the view's element (0, column) is stored.
  Index stored_position(Index column) const {
    Index position = 0;
    for (std::size_t axis = shape().size() - 1; axis > 0; --axis) {
      position = position * shape()[axis] + column % shape()[axis];
      column /= shape()[axis];
    }
    return position * shape()[0];
  }

  void read_block(Range rows, Range columns, std::byte* destination) const {
    const Index element = size_of(dtype());
    // Columns that differ only on the view's last axis are stored at equal distances.
    const Index last_extent = shape().back();
    const Index stored_pitch = size() / last_extent;
    const Index block_bytes = needs_calling_thread() ? costly_block_bytes : cached_block_bytes;
    const Index block_rows = std::min(rows.size(), block_bytes / element / least_block_columns);
    const Index block_columns = std::min(columns.size(), block_bytes / element / block_rows);
    std::vector<std::byte> block(block_rows * block_columns * element);

    for (Index row = rows.begin; row < rows.end; row += block_rows) {
      const Index height = std::min(block_rows, rows.end - row);
      for (Index column = columns.begin, count = 0; column < columns.end; column += count) {
        count = std::min({block_columns, columns.end - column, last_extent - column % last_extent});
        stored_->read_rectangle({stored_position(column) + row, count, height, stored_pitch}, block.data());
        std::byte* corner = destination + ((row - rows.begin) * columns.size() + column - columns.begin) * element;
        visit(dtype(), [&](auto zero) { turn<sizeof(zero)>(block.data(), height, count, corner, columns.size()); });
      }
    }
  }

  std::shared_ptr<const Source> stored_;
};

}  // namespace

std::unique_ptr<Source> transposed(std::shared_ptr<const Source> stored) {
  return std::make_unique<TransposedSource>(std::move(stored));
}

}  // namespace rankfold::io
