#pragma once

// The file format of checkpoints: "RANKFOLD", the format version, the fields, and a CRC-32 of all that. Fields are
// as in a MessageBuffer: numbers, the version and the checksum included, are little-endian int64, and a text is its
// length and its bytes.

#include <filesystem>
#include <string>

#include "core/device.hpp"
#include "io/file/file.hpp"
#include "io/message_buffer.hpp"

namespace rankfold {

/// Raise it when a record's fields, a command's steps or a fold's layout change, or a result is corrected, and add to
/// migrations.cpp.
inline constexpr Index checkpoint_version = 2;

/// Ends the name of a record that is still being written.
inline constexpr const char* unfinished_record_suffix = ".tmp";

/// The record appears at `path`, whole and synced, on `commit`.
class RecordWriter {
 public:
  explicit RecordWriter(const std::filesystem::path& path);

  template <class Field>
  void put(const Field& field) {
    io::MessageBuffer message;
    message.put(field);
    append(message.bytes().data(), std::ssize(message.bytes()));
  }
  void put(const Device& device, const std::byte* data, Index bytes);
  void commit();

 private:
  void append(const void* data, Index bytes);

  std::filesystem::path path_;
  io::File file_;
  Index size_ = 0;
};

/// A record that is damaged, or of an unknown version, is an InputError that says how to start again.
class RecordReader {
 public:
  explicit RecordReader(const std::filesystem::path& path);

  Index version() const { return version_; }
  bool at_end() const { return position_ == end_; }
  Index number();
  std::string text();
  void bytes(void* destination, Index count);
  void skip(Index count);

  [[noreturn]] void reject(const std::string& cause) const;

 private:
  std::filesystem::path path_;
  io::File file_;
  Index position_ = 0;
  Index end_ = 0;
  Index version_ = 0;
};

/// The CRC-32 of part of a file.
Index checksum(const io::File& file, Range bytes);

}  // namespace rankfold
