#include "io/rows.hpp"

#include "core/error.hpp"
#include "io/arrays/raw.hpp"
#include "io/columns.hpp"
#include "io/lines/held_text.hpp"

namespace rankfold::io {
namespace {

constexpr Index record_bytes_per_read = 256 * kibibyte;
constexpr Index longest_row_decoded_again = 256 * kibibyte;

}  // namespace

void RowSource::read(Range elements, std::byte* destination) const {
  if (elements.empty()) return;
  const Range rows{elements.begin / columns(), ceil_div(elements.end, columns())};
  if (rows.size() * columns() == elements.size()) return read_rows(rows, destination);
  std::vector<std::byte> whole_rows(rows.size() * row_bytes());
  read_rows(rows, whole_rows.data());
  const Index element = size_of(dtype());
  std::memcpy(destination, whole_rows.data() + elements.begin % columns() * element, elements.size() * element);
}

void reject_missing_rows(const std::string& file, Index promised, std::string_view what, Index held) {
  throw InputError("{}: the file is cut short: its header promises {} {}, and it holds {}", file, promised, what, held);
}

Index Records::end_in(const File& file, std::string_view what) const {
  const Index left = file.size() - offset;
  if (left >= 0 && (size == 0 || left / size >= count)) return offset + count * size;
  reject_missing_rows(file.name(), count, what, left > 0 ? left / size : 0);
}

RecordSource::RecordSource(File file, const Records& records, DType dtype, Index columns)
    : RowSource(file.name(), dtype, table_shape(records.count, columns)), file_(std::move(file)), records_(records) {}

void RecordSource::read_rows(Range rows, std::byte* destination) const {
  const Index step = std::min(rows.size(), ceil_div(record_bytes_per_read, records_.size));
  std::vector<char> bytes(step * records_.size);
  for (Index row = rows.begin; row < rows.end; row += step) {
    const Range part{row, std::min(row + step, rows.end)};
    file_.read(records_.offset + row * records_.size, bytes.data(), part.size() * records_.size);
    decode(bytes.data(), part, destination + (row - rows.begin) * row_bytes());
  }
}

BlockSource::BlockSource(File file, std::vector<BlockStart> blocks, DType dtype, Shape shape)
    : RowSource(file.name(), dtype, std::move(shape)), file_(std::move(file)), blocks_(std::move(blocks)) {}

void BlockSource::read(Range elements, std::byte* destination) const {
  if (elements.empty()) return;
  const bool whole_rows = elements.begin % columns() == 0 && elements.end % columns() == 0;
  if (whole_rows || row_bytes() <= longest_row_decoded_again) return RowSource::read(elements, destination);
  decoded(elements).read(elements, destination);
}

void BlockSource::read_rectangle(const Rectangle& part, std::byte* destination) const {
  if (part.size() == 0) return;
  const Range span{part.first, part.run(part.rows - 1).end};
  if (part.contiguous()) return read(span, destination);
  decoded(span).read_rectangle(part, destination);
}

void BlockSource::decode_in_pieces(std::string_view bytes, Index rows, const PieceSink& take) const {
  std::vector<std::byte> values(rows * row_bytes());
  decode(bytes, {0, rows}, values.data());
  take(values);
}

void BlockSource::reject_changed_file() const { io::reject_changed_file(name()); }

std::size_t BlockSource::block_of(Index row) const {
  return std::ranges::upper_bound(blocks_, row, {}, &BlockStart::row) - blocks_.begin() - 1;
}

void BlockSource::read_rows(Range rows, std::byte* destination) const {
  for (Index row = rows.begin, end = 0; row < rows.end; row = end) {
    const std::size_t block = block_of(row);
    const BlockStart start = blocks_[block];
    end = std::min(rows.end, blocks_[block + 1].row);
    const HeldText bytes(file_, bytes_of(block));
    decode(bytes.text(), {row - start.row, end - start.row}, destination + (row - rows.begin) * row_bytes());
  }
}

const Source& BlockSource::decoded(Range elements) const {
  if (const std::lock_guard lock(spool_mutex_); !spooled_array_) {
    File writer = File::temporary(name());
    File reader = writer.duplicate();
    writer.reserve(size() * size_of(dtype()));
    spool_ = std::make_unique<File>(std::move(writer));
    block_mutexes_ = std::vector<std::mutex>(blocks_.size());
    block_is_spooled_.resize(blocks_.size());
    spooled_array_ = packed_source(std::move(reader), 0, dtype(), shape());
  }
  const std::size_t first = block_of(elements.begin / columns());
  const std::size_t last = block_of((elements.end - 1) / columns());
  // Threads that want the same blocks share the work: each takes those that are free, then waits for the rest.
  for (std::size_t block = first; block <= last; ++block) {
    if (const std::unique_lock lock(block_mutexes_[block], std::try_to_lock); lock) spool(block);
  }
  for (std::size_t block = first; block <= last; ++block) {
    const std::lock_guard lock(block_mutexes_[block]);
    spool(block);
  }
  return *spooled_array_;
}

void BlockSource::spool(std::size_t block) const {
  const Range rows{blocks_[block].row, blocks_[block + 1].row};
  if (block_is_spooled_[block] || rows.empty()) return;
  const HeldText bytes(file_, bytes_of(block));
  Index offset = rows.begin * row_bytes();
  decode_in_pieces(bytes.text(), rows.size(), [&](std::span<const std::byte> values) {
    spool_->write(offset, values.data(), std::ssize(values));
    offset += std::ssize(values);
  });
  block_is_spooled_[block] = 1;
}

}  // namespace rankfold::io
