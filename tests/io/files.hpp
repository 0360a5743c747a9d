#pragma once

#include <gtest/gtest.h>

#include <cstring>
#include <filesystem>
#include <random>

#include "core/error.hpp"
#include "io/output/output_file.hpp"
#include "support/folder.hpp"

namespace rankfold::io {

/// The bytes of `value` as they lie in memory.
template <class T>
std::string bytes_of(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

/// Gives each test a folder of its own, and short ways to write and read files there.
class Files : public testing::Test {
 protected:
  std::string save(const std::string& name, std::string_view contents) const { return folder_.save(name, contents); }

  /// Writes `array` as the output `name`, in pieces that end anywhere, and returns its path.
  std::string written(const std::string& name, const Source& array, std::vector<std::string> column_names = {}) const {
    const std::string path = folder_.path(name), values = contents_of(array);
    OutputFile file(path, {});
    OutputFile::Array& output = file.add(output_format({path, array.dtype(), array.shape(), std::move(column_names)}));
    file.create(1);
    for (const Rectangle& piece : cut(Rectangle::of({0, array.size()}), 1 + array.size() / 7)) {
      file.write(output, piece, reinterpret_cast<const std::byte*>(&values[piece.first * size_of(array.dtype())]));
    }
    if (file.begin_conversion()) file.convert({.threads = 3});
    file.seal();
    file.publish();
    return file.destination();
  }

  static std::string contents_of(const Source& source) {
    std::string bytes(source.size() * size_of(source.dtype()), '\0');
    source.read({0, source.size()}, reinterpret_cast<std::byte*>(bytes.data()));
    return bytes;
  }

  template <class T = double>
  static std::vector<T> values_of(const Source& source) {
    EXPECT_EQ(name_of(source.dtype()), name_of(dtype_of<T>));
    const std::string bytes = contents_of(source);
    std::vector<T> values(bytes.size() / sizeof(T));
    std::copy(bytes.begin(), bytes.end(), reinterpret_cast<char*>(values.data()));
    return values;
  }

  /// Reading the file must be an InputError that names it and says `cause`.
  void expect_refusal(const std::string& name, std::string_view contents, std::string_view cause,
                      const ReadOptions& options = {}) const {
    const std::string path = save(name, contents);
    try {
      contents_of(*open_source(path, options));
      ADD_FAILURE() << "was read, rather than refused with '" << cause << "':\n" << contents.substr(0, 300);
    } catch (const InputError& error) {
      const std::string message = error.what();
      EXPECT_TRUE(message.starts_with(path) && message.find(cause) != std::string::npos)
          << message << "\nshould say: " << cause;
    }
  }

  /// Ranges and rectangles anywhere in the array must agree with reading it whole.
  static void expect_parts_to_match_whole(const Source& source) {
    const std::string whole = contents_of(source);
    const Index element = size_of(source.dtype());
    std::mt19937_64 random(1);
    const auto below = [&](Index limit) { return static_cast<Index>(random() % limit); };
    for (int trial = 0; trial < 20; ++trial) {
      Rectangle part{.first = below(source.size())};
      const Index left = source.size() - part.first;
      part.columns = 1 + below(trial % 2 ? left : std::min<Index>(left, 7));
      part.pitch = part.columns + below(9);
      part.rows = 1 + below(1 + (left - part.columns) / part.pitch);
      std::string expected;
      for (Index row = 0; row < part.rows; ++row) {
        expected.append(whole, part.run(row).begin * element, part.columns * element);
      }
      std::string read(expected.size(), '\0');
      source.read_rectangle(part, reinterpret_cast<std::byte*>(read.data()));
      ASSERT_TRUE(read == expected) << part.first << " " << part.rows << " " << part.columns << " " << part.pitch;
    }
  }

  test::Folder folder_;
};

}  // namespace rankfold::io
