#include <algorithm>
#include <cmath>

#include "files.hpp"

namespace rankfold::io {
namespace {

using namespace std::string_literals;

using Ply = Files;
using Las = Files;
using Pcd = Files;

const std::string xyz = "property float x\nproperty float y\nproperty float z\n";

std::string ply(const std::string& format, const std::string& elements, const std::string& data = "") {
  return "ply\nformat " + format + " 1.0\ncomment a \"remark\n" + elements + "end_header\n" + data;
}

/// Values as one of the three forms of PLY stores them.
struct PlyData {
  std::string format;
  std::string bytes;

  template <class T>
  void add(T value) {
    std::string stored = bytes_of(value);
    if (format == "binary_big_endian") std::ranges::reverse(stored);
    bytes += format == "ascii" ? fmt::format("{} ", +value) : stored;
  }

  template <class Length>
  void add_list(Length length) {
    add(length);
    for (std::int32_t i = 0; i < length; ++i) add(i);
  }

  void end_record() { bytes += format == "ascii" ? "\r\n" : ""; }
};

TEST_F(Ply, ReadsAnyTypesListsAndFurtherElementsInEachForm) {
  for (const char* format : {"ascii", "binary_little_endian", "binary_big_endian"}) {
    for (const bool with_list : {false, true}) {
      PlyData data{format};
      data.add(1.5F);
      data.end_record();
      for (const std::uint16_t length : {3, 30000}) {
        data.add_list(length);
        data.end_record();
      }
      std::vector<double> expected;
      for (int i = 0; i < 9000; ++i) {
        data.add(static_cast<std::int16_t>(-i));
        if (with_list) data.add_list(static_cast<std::uint8_t>(i % 4));
        data.add(i + 0.1);
        data.add(static_cast<std::uint8_t>(i));
        data.add(0.25F * static_cast<float>(i));
        data.end_record();
        expected.insert(expected.end(), {i + 0.1, 0.25 * i, static_cast<double>(-i)});
      }
      const std::string elements =
          "element camera 1\nproperty float x\nelement face 2\nproperty list ushort int corners\n"
          "element vertex 9000\nproperty short z\n"s +
          (with_list ? "property list uchar int32 views\n" : "") +
          "property float64 x\nproperty uchar x error\nproperty float Y\nelement edge 0\nproperty int a\n";
      const auto source = open_source(save("a.ply", ply(format, elements, data.bytes)), {.threads = 2});
      EXPECT_TRUE(values_of(*source) == expected) << format << " " << with_list;
      expect_parts_to_match_whole(*source);
      expect_refusal("a.ply", ply(format, elements, data.bytes.substr(0, data.bytes.size() - 99)), "cut short");
    }
  }
}

TEST_F(Ply, DataMayStartWithALineFeedAfterAnyLineEnd) {
  const std::string data = "\n\0\x80\x3f"s + bytes_of(2.0F) + bytes_of(3.0F);
  for (const std::string line_end : {"\n", "\r\n", "\r"}) {
    std::string header;
    for (const char c : ply("binary_little_endian", "element vertex 1\n" + xyz)) {
      header += c == '\n' ? line_end : std::string(1, c);
    }
    const auto source = open_source(save("a.ply", header + data), {});
    EXPECT_EQ(source->dtype(), DType::float32);
    EXPECT_EQ(contents_of(*source), data);
  }
}

TEST_F(Ply, TextKeepsDigitsThatItsDeclaredTypeWouldLose) {
  const auto open = [&](const char* row) {
    return open_source(save("a.ply", ply("ascii", "element vertex 1\n" + xyz, row)), {});
  };
  EXPECT_EQ(values_of<float>(*open("0.1 2 3")), (std::vector{0.1F, 2.0F, 3.0F}));
  EXPECT_EQ(values_of(*open("0.1 5000000.01 3")), (std::vector{0.1, 5000000.01, 3.0}));
}

TEST_F(Ply, RefusesWithTheCause) {
  const std::string binary = "binary_little_endian";
  expect_refusal("a.ply", "solid cube\n", "not a PLY file");
  expect_refusal("a.ply", "ply\nformat ascii 1.0\n", "no end_header");
  expect_refusal("a.ply", "ply\ncomment " + std::string(2 * mebibyte, 'a'), "longer than the limit");
  expect_refusal("a.ply", ply(binary, "element face 0\n"), "no 'vertex' element");
  expect_refusal("a.ply", ply(binary, "element vertex -1\n"), "line 4 of the PLY header: '-1' is not a count");
  expect_refusal("a.ply", ply(binary, "element vertex 1\nproperty real x\n"), "'real' is not a type");
  expect_refusal("a.ply", ply(binary, "element vertex 1\nproperty float x\n"), "no field named y");
  expect_refusal("a.ply", ply(binary, "element vertex 9000000000000000000\n" + xyz), "cut short");
  expect_refusal("a.ply", ply(binary, "element vertex 1\nproperty list char int a\n" + xyz, "\xff"), "negative");
  expect_refusal("a.ply", ply("ascii", "element vertex 1\n" + xyz, "1 2\n"), "line 9, column 3: the row is too short");
  expect_refusal("a.ply", ply("ascii", "element vertex 1\n" + xyz, "1 b 3\n"), "line 9, column 2: 'b' is not");
}

TEST_F(Ply, WritesFurtherColumnsAsScalarFields) {
  std::string rows;
  std::string vertices;
  for (int i = 0; i < 40000; ++i) {
    const auto distance = static_cast<float>(i);
    rows += bytes_of(std::array{1.F, 2.F, 3.F, distance, 5.F});
    vertices += bytes_of(std::array{1.F, 2.F, 3.F, distance, 5.F, distance, 5.F, distance});
  }
  const auto array = open_source(save("a.bin", rows), {.raw_dtype = DType::float32, .raw_shape = Shape{-1, 5}});
  const File file = File::open_input(written("a.ply", *array, {"x", "y", "z", "distance", "dz"}));
  EXPECT_TRUE(file.read_up_to(0, file.size()) ==
              "ply\nformat binary_little_endian 1.0\nelement vertex 40000\n" + xyz +
                  "property float distance\nproperty float dz\n"
                  "property float scalar_distance\nproperty float scalar_dz\nproperty float quality\nend_header\n" +
                  vertices);
  EXPECT_THROW(output_format({"a.ply", DType::float32, {7, 5}}), InputError);
}

std::string with(std::string bytes, std::size_t offset, const std::string& part) {
  return bytes.replace(offset, part.size(), part);
}

/// Two points: (1, 2, 3) of class 2, and (-4, 5, 6) of class 6, or 70 where the whole byte is the class.
std::string las(char minor, char format, std::uint16_t record_size) {
  const std::uint16_t header_size = minor == 4 ? 375 : minor == 3 ? 235 : 227;
  std::string file = with(std::string(header_size + 9, '\0'), 0, "LASF");
  file = with(file, 24, {1, minor});
  file = with(file, 94, bytes_of(header_size) + bytes_of<std::uint32_t>(header_size + 9));
  file = with(file, 104, format + bytes_of(record_size));
  file = with(file, minor == 4 ? 247 : 107, "\2");
  file = with(file, 131, bytes_of(std::array{0.5, 0.25, 2.0, 100.0, 200.0, 300.0}));
  const std::string record(record_size, '\0');
  const std::size_t at_class = format < 6 ? 15 : 16;
  return file + with(with(record, 0, bytes_of(std::array{1, 2, 3})), at_class, "\2") +
         with(with(record, 0, bytes_of(std::array{-4, 5, 6})), at_class, "\x46");
}

TEST_F(Las, ReadsEachVersionWithItsScaleOffsetAndClasses) {
  struct Case {
    std::string file;
    int second_class;
  };
  for (const auto& [file, second_class] :
       {Case{las(0, 0, 20), 70}, {las(1, 1, 28), 6}, {las(2, 3, 41), 6}, {las(3, 5, 63), 6}, {las(4, 7, 36), 70}}) {
    const std::string path = save("a.las", file);
    EXPECT_EQ(values_of(*open_source(path, {})), (std::vector{100.5, 200.5, 306.0, 98.0, 201.25, 312.0}));
    const std::vector<double> kept = values_of(*open_source(path, {.classes = {1, second_class}}));
    EXPECT_TRUE(std::isnan(kept[0]) && std::isnan(kept[2]) && kept[3] == 98.0);
  }
}

TEST_F(Las, RefusesWithTheCause) {
  const std::string whole = las(4, 6, 30);
  for (std::size_t size = 4; size < whole.size(); ++size) expect_refusal("a.las", whole.substr(0, size), "cut short");
  expect_refusal("a.las", "1 2 3\n", "not a LAS");
  expect_refusal("a.las", with(whole, 24, "\2"), "LAS 2.4");
  expect_refusal("a.las", with(whole, 107, "\1"), "both 1 and 2 points");
  expect_refusal("a.las", with(whole, 105, "\x14"), "no point format 6 of 20 bytes");
  expect_refusal("a.las", with(whole, 139, bytes_of(0.0)), "y scale");
  expect_refusal("a.las", with(las(2, 0, 20), 107, "\0"s), "counts no points");
  expect_refusal("a.laz", with(whole, 104, "\x86"), "LAZ");
}

std::string pcd(const std::string& storage, const std::string& data) {
  return "# .PCD v0.7\nVERSION 0.7\nFIELDS normal x y z\nSIZE 1 4 4 4\nTYPE U F F F\nCOUNT 2 1 1 1\nWIDTH 1\nHEIGHT 2\n"
         "VIEWPOINT 0 0 0 1 0 0 0\nPOINTS 2\nDATA " +
         storage + "\n" + data;
}

const std::vector<float> pcd_points{1, 2, 3, 4, 5, 6.5};

TEST_F(Pcd, ReadsTextAndBinary) {
  const std::string binary = "ab" + bytes_of(std::array{1.F, 2.F, 3.F}) + "cd" + bytes_of(std::array{4.F, 5.F, 6.5F});
  for (const std::string& file : {pcd("ascii", "9 9 1 2 3\n9 9 4 5 6.5\n"), pcd("binary", binary)}) {
    EXPECT_EQ(values_of<float>(*open_source(save("a.pcd", file), {})), pcd_points);
    expect_refusal("a.pcd", file.substr(0, file.size() - 12), "cut short");
  }
  expect_refusal("a.pcd", "FIELDS x y\nSIZE 4\nTYPE F F\nPOINTS 0\nDATA ascii\n", "same number of entries");
  expect_refusal("a.pcd", "WIDTH 2\nPOINTS 3\nDATA ascii\n", "not WIDTH times HEIGHT");
  expect_refusal("a.pcd", pcd("zip", ""), "DATA is 'zip'");
}

TEST_F(Pcd, ReadsCompressedData) {
  // One literal byte, repeated three times; then 24 literal bytes.
  const std::string packed = "\0a\x20\0\x17"s + bytes_of(std::array{1.F, 4.F, 2.F, 5.F, 3.F, 6.5F});
  const auto file = [](std::uint32_t size, const std::string& stream) {
    return pcd("binary_compressed", bytes_of<std::uint32_t>(stream.size()) + bytes_of(size) + stream);
  };
  expect_refusal("a.pcd", file(4'000'000'000, packed), "do not fit 2 points");
  try {
    EXPECT_EQ(values_of<float>(*open_source(save("a.pcd", file(28, packed)), {})), pcd_points);
  } catch (const InputError& error) {
    ASSERT_NE(std::string(error.what()).find("install liblzf-dev"), std::string::npos) << error.what();
    GTEST_SKIP() << error.what();
  }
  expect_refusal("a.pcd", file(28, packed.substr(2)), "damaged");
}

}  // namespace
}  // namespace rankfold::io
