#include "pipeline/checkpoint/record.hpp"

#include <boost/crc.hpp>

#include <algorithm>
#include <vector>

#include "core/error.hpp"

namespace rankfold {
namespace {

constexpr std::string_view magic = "RANKFOLD";
constexpr Index number_bytes = sizeof(Index);
constexpr Index piece_bytes = mebibyte;

}  // namespace

Index checksum(const io::File& file, Range bytes) {
  boost::crc_32_type crc;
  for (Index offset = bytes.begin; offset < bytes.end; offset += piece_bytes) {
    const std::string piece = file.read_up_to(offset, std::min(piece_bytes, bytes.end - offset));
    crc.process_bytes(piece.data(), piece.size());
  }
  return crc.checksum();
}

RecordWriter::RecordWriter(const std::filesystem::path& path)
    : path_(path), file_(io::File::create(path.string() + unfinished_record_suffix, path)) {
  append(magic.data(), magic.size());
  put(checkpoint_version);
}

void RecordWriter::append(const void* data, Index bytes) {
  file_.write(size_, data, bytes);
  size_ += bytes;
}

void RecordWriter::put(const Device& device, const std::byte* data, Index bytes) {
  put(bytes);
  std::vector<std::byte> piece(std::min(bytes, piece_bytes));
  for (Index offset = 0; offset < bytes; offset += piece_bytes) {
    const Index size = std::min(piece_bytes, bytes - offset);
    device.download(piece.data(), data + offset, size);
    append(piece.data(), size);
  }
}

void RecordWriter::commit() {
  put(checksum(file_, {0, size_}));
  file_.sync();
  std::error_code error;
  std::filesystem::rename(path_.string() + unfinished_record_suffix, path_, error);
  if (error) throw RunError("{}: cannot save: {}", path_.string(), error.message());
}

RecordReader::RecordReader(const std::filesystem::path& path)
    : path_(path), file_(io::File::open_input(path)), position_(magic.size()), end_(file_.size() - number_bytes) {
  if (file_.read_up_to(0, magic.size()) != magic) reject("it does not start as a checkpoint does");
  // Before the checksum, which a later format may compute differently.
  version_ = number();
  if (version_ < 1 || version_ > checkpoint_version) {
    throw InputError(
        "{}: the checkpoint is damaged, or has format version {} where this rankfold reads up to {}; use the "
        "rankfold that wrote it, or remove {} to start again",
        path.string(), version_, checkpoint_version, path.parent_path().string());
  }
  Index stored = 0;
  file_.read(end_, &stored, number_bytes);
  if (stored != checksum(file_, {0, end_})) reject("its checksum is wrong");
}

void RecordReader::skip(Index count) {
  if (count < 0 || count > end_ - position_) reject("it ends too soon");
  position_ += count;
}

void RecordReader::reject(const std::string& cause) const {
  throw InputError("{}: the checkpoint is damaged: {}; remove {} to start again", path_.string(), cause,
                   path_.parent_path().string());
}

void RecordReader::bytes(void* destination, Index count) {
  if (count > end_ - position_) reject("it is cut short");
  file_.read(position_, destination, count);
  position_ += count;
}

Index RecordReader::number() {
  Index value = 0;
  bytes(&value, number_bytes);
  return value;
}

std::string RecordReader::text() {
  const Index length = number();
  if (length < 0 || length > end_ - position_) reject("it is cut short");
  std::string value(length, '\0');
  bytes(value.data(), length);
  return value;
}

}  // namespace rankfold
