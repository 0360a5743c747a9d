#include <algorithm>

#include "files.hpp"

namespace rankfold::io {
namespace {

using namespace std::string_literals;

using Npy = Files;

std::string npy(const std::string& header, const std::string& data = "", char version = 1) {
  const std::string length = bytes_of(static_cast<std::uint32_t>(header.size()));
  return "\x93NUMPY"s + version + '\0' + length.substr(0, version == 1 ? 2 : 4) + header + data;
}

std::string npy_of(const std::string& type, const std::string& shape, const std::string& data = "") {
  return npy("{'descr': " + type + ", 'fortran_order': False, 'shape': " + shape + ", }\n", data);
}

TEST_F(Npy, ReadsHeadersAsOtherWritersLayThemOut) {
  std::string padded_to_80 = "{'descr': '<i2', 'fortran_order': False, 'shape': (2,), }";
  padded_to_80.resize(69, ' ');
  for (const std::string& header : {padded_to_80 + "\n", "{'descr': '<i2', 'fortran_order': False, 'shape': (2L,)}"s,
                                    R"({"shape":( 2 , ),"fortran_order":True,"descr":"=i2"})"s}) {
    for (const char version : {1, 2, 3}) {
      const auto source = open_source(save("a.NPY", npy(header, "\1\0\2\1"s, version)), {});
      EXPECT_EQ(source->shape(), Shape{2});
      EXPECT_EQ(values_of<std::int16_t>(*source), (std::vector<std::int16_t>{1, 258}));
    }
  }
}

TEST_F(Npy, ReadsASingleValue) {
  const auto source = open_source(save("a.npy", npy_of("'<f8'", "()", bytes_of(2.5))), {});
  EXPECT_EQ(source->shape(), Shape{});
  EXPECT_EQ(values_of(*source), std::vector{2.5});
}

TEST_F(Npy, ReadsBigEndianFortranOrder) {
  const std::string header = "{'descr': '>u2', 'fortran_order': True, 'shape': (2, 3)}";
  const auto source = open_source(save("a.npy", npy(header, "\0\1\0\4\0\2\0\5\0\3\0\6"s)), {});
  EXPECT_EQ(source->shape(), (Shape{2, 3}));
  EXPECT_EQ(values_of<std::uint16_t>(*source), (std::vector<std::uint16_t>{1, 2, 3, 4, 5, 6}));
  expect_parts_to_match_whole(*source);
}

TEST_F(Npy, ReadsAnExtentAboveTwoToThe31) {
  constexpr Index count = 5'000'000'000;
  const std::string header = npy_of("'|u1'", "(5000000000,)");
  const std::string path = save("sparse.npy", header);
  File::open_existing(path, path).write(std::ssize(header) + count - 1, "\7");
  const auto source = open_source(path, {});
  ASSERT_EQ(source->shape(), Shape{count});
  std::byte last{};
  source->read({count - 1, count}, &last);
  EXPECT_EQ(last, std::byte{7});
}

TEST_F(Npy, RefusesWithTheCause) {
  expect_refusal("a.npy", npy_of("'|O'", "(1,)"), "Python objects");
  expect_refusal("a.npy", npy_of("[('x', '<f4')]", "(1,)"), "records");
  expect_refusal("a.npy", npy_of("'<c8'", "(1,)"), "complex numbers");
  expect_refusal("a.npy", npy_of("'<f16'", "(1,)"), "unsupported type");
  expect_refusal("a.npy", npy_of("'<f8'", "(100000000000000,)"), "cut short");
  expect_refusal("a.npy", npy_of("'<f8'", "(4294967296, 4294967296)"), "too large");
  expect_refusal("a.npy", npy_of("'<f8'", "(-1,)"), "not a count");
  expect_refusal("a.npy", npy("{'descr': '<f8', 'shape': (0,)}"), "lacks");
  expect_refusal("a.npy", npy("{}  ", "", 4), "version 4");
  expect_refusal("a.npy", "\x93NUMPY\2\0\xff\xff\xff\xff"s, "longer than the limit");
  expect_refusal("a.npy", "PK\3\4", "zip archive");
  expect_refusal("a.npy", "1,2,3\n", "not a .npy file");
  expect_refusal("a.dat", "1234", "give dtype");
  const std::string whole = npy_of("'<f8'", "(1,)", bytes_of(1.0));
  for (std::size_t size = 0; size < whole.size(); ++size) expect_refusal("a.npy", whole.substr(0, size), "cut short");
}

TEST_F(Npy, WritesTheHeaderThatNumPyWrites) {
  std::string text = "{'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }";
  text.resize(117, ' ');
  EXPECT_EQ(output_format({"a.npy", DType::float32, {3, 4}})->header(), npy(text + "\n"));
  for (const DType dtype : all_dtypes) {
    const auto source = open_source(save("a.npy", output_format({"a.npy", dtype, {5, 0}})->header()), {});
    EXPECT_TRUE(source->dtype() == dtype && source->shape() == (Shape{5, 0})) << name_of(dtype);
  }
}

TEST_F(Files, ReadsVectorsThatEachGiveTheirLength) {
  const auto source = open_source(save("a.bvecs", bytes_of(2) + "\1\2" + bytes_of(2) + "\3\xff"), {});
  EXPECT_EQ(source->shape(), (Shape{2, 2}));
  EXPECT_EQ(values_of<std::uint8_t>(*source), (std::vector<std::uint8_t>{1, 2, 3, 255}));
  expect_parts_to_match_whole(*source);
  EXPECT_EQ(values_of<float>(*open_source(save("a.fvecs", bytes_of(1) + bytes_of(0.5F)), {})), std::vector{0.5F});
  EXPECT_EQ(values_of<int>(*open_source(save("a.ivecs", bytes_of(1) + bytes_of(-7)), {})), std::vector{-7});
  expect_refusal("a.bvecs", bytes_of(2) + "ab" + bytes_of(1) + "cd", "vector 1 has 1 values");
  expect_refusal("a.fvecs", bytes_of(-1) + "abcd", "cut short");
}

TEST_F(Files, ReadsVectorsAfterTheirShape) {
  const std::string shape = bytes_of(1) + bytes_of(2);
  EXPECT_EQ(values_of<std::int8_t>(*open_source(save("a.i8bin", shape + "\1\xff"), {})),
            (std::vector<std::int8_t>{1, -1}));
  const std::string neighbours = shape + bytes_of(5) + bytes_of(6) + bytes_of(0.5F) + bytes_of(1.5F);
  EXPECT_EQ(values_of<int>(*open_source(save("a.ibin", neighbours), {})), (std::vector{5, 6}));
  expect_refusal("a.u8bin", neighbours, "check the extension");
  expect_refusal("a.fbin", shape + "abcd", "cut short");
}

TEST_F(Files, OnlyAnHdf5NameHasAPartAfterItsFile) {
  EXPECT_EQ(file_of("run:1/a.H5:/scan/b.h5:c.csv"), "run:1/a.H5");
  EXPECT_EQ(file_of("12:30.csv"), "12:30.csv");
  EXPECT_TRUE(describes_itself("a.hdf5:/data") && !describes_itself("a.bin"));
}

TEST_F(Files, RawBfloat16IsWidenedExactly) {
  const ReadOptions options{.raw_dtype = DType::float32, .raw_shape = Shape{-1, 2}, .raw_bfloat16 = true};
  const auto source = open_source(save("a.bin", "\x80\x3f\x49\xc0\x01\x00\x7f\x7f"s), options);
  EXPECT_EQ(source->shape(), (Shape{2, 2}));
  EXPECT_EQ(values_of<float>(*source), (std::vector<float>{1, -3.140625F, 0x1p-133F, 0x1.fep127F}));
  expect_parts_to_match_whole(*source);
  expect_refusal("a.bin", "123456", "not bfloat16 values", options);
}

TEST_F(Files, RawOutputHasNoHeaderAndOtherExtensionsAreRefused) {
  EXPECT_EQ(output_format({"a.bin"})->header(), "");
  EXPECT_THROW(output_format({"a.las"}), InputError);
}

}  // namespace
}  // namespace rankfold::io
