#pragma once

// What the formats share whose rows must be decoded, rather than just copied.

#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <memory>
#include <mutex>
#include <span>

#include "io/file/file.hpp"
#include "io/source.hpp"

namespace rankfold::io {

/// The value stored at `bytes`, which need not be aligned.
template <class T>
T load(const char* bytes, std::endian order = std::endian::little) {
  std::array<char, sizeof(T)> copy{};
  std::memcpy(copy.data(), bytes, sizeof(T));
  if (order != std::endian::native) std::reverse(copy.begin(), copy.end());
  return std::bit_cast<T>(copy);
}

/// Puts `value` at `destination`, which need not be aligned, and returns the place after it.
template <class T>
std::byte* store(std::byte* destination, T value) {
  std::memcpy(destination, &value, sizeof(T));
  return destination + sizeof(T);
}

/// The bytes of `value` as they lie in memory.
template <class T>
std::string bytes_of_value(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(T)};
}

/// A table, of one or two axes, that is decoded in whole rows.
class RowSource : public Source {
 public:
  void read(Range elements, std::byte* destination) const override;

 protected:
  using Source::Source;
  Index columns() const { return shape().size() > 1 ? shape()[1] : 1; }
  Index row_bytes() const { return columns() * size_of(dtype()); }
  virtual void read_rows(Range rows, std::byte* destination) const = 0;
};

/// Throws the InputError for a file that holds fewer of `what` than its header promises.
[[noreturn]] void reject_missing_rows(const std::string& file, Index promised, std::string_view what, Index held);

/// Records of one size, one after another in a file.
struct Records {
  Index offset = 0;
  Index count = 0;
  Index size = 0;

  /// The offset after the last. If the file ends sooner, an InputError that calls them `what`.
  Index end_in(const File& file, std::string_view what) const;
};

/// A table with one record for each row.
class RecordSource : public RowSource {
 protected:
  RecordSource(File file, const Records& records, DType dtype, Index columns);
  /// `bytes` holds the records of `rows`.
  virtual void decode(const char* bytes, Range rows, std::byte* destination) const = 0;
  Index record_size() const { return records_.size; }

 private:
  void read_rows(Range rows, std::byte* destination) const override;

  File file_;
  Records records_;
};

/// Where a block of rows starts. A list of them ends with the end of the last block.
struct BlockStart {
  Index row = 0;
  Index offset = 0;
};

/// About how much of a file makes a block: what may be decoded in vain at each end of a read.
inline constexpr Index bytes_per_block = 64 * kibibyte;

/// A table whose rows differ in length in the file, and were indexed in blocks when it was opened. Reading it by
/// columns or in pieces of long rows would decode each block many times, so such reads go through a temporary file.
class BlockSource : public RowSource {
 public:
  void read(Range elements, std::byte* destination) const override;
  void read_rectangle(const Rectangle& part, std::byte* destination) const override;

 protected:
  BlockSource(File file, std::vector<BlockStart> blocks, DType dtype, Shape shape);
  /// `bytes` holds a block. Of its rows, numbered from 0, only `rows` are wanted.
  virtual void decode(std::string_view bytes, Range rows, std::byte* destination) const = 0;
  using PieceSink = std::function<void(std::span<const std::byte> values)>;
  /// Hands `take` the values of a block's `rows` rows, in order. By default in one piece, which suits short rows.
  virtual void decode_in_pieces(std::string_view bytes, Index rows, const PieceSink& take) const;
  [[noreturn]] void reject_changed_file() const;

 private:
  void read_rows(Range rows, std::byte* destination) const override;
  std::size_t block_of(Index row) const;
  Range bytes_of(std::size_t block) const { return {blocks_[block].offset, blocks_[block + 1].offset}; }
  /// The temporary file as an array, with at least `elements` in place.
  const Source& decoded(Range elements) const;
  /// Call with the block's mutex held.
  void spool(std::size_t block) const;

  File file_;
  std::vector<BlockStart> blocks_;
  mutable std::mutex spool_mutex_;
  mutable std::unique_ptr<File> spool_;
  mutable std::unique_ptr<Source> spooled_array_;
  mutable std::vector<std::mutex> block_mutexes_;
  mutable std::vector<char> block_is_spooled_;
};

}  // namespace rankfold::io
