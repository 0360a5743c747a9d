#include <bit>
#include <cmath>

#include "core/cpu/parallel.hpp"
#include "files.hpp"
#include "io/arrays/views.hpp"
#include "io/lines/lines.hpp"

namespace rankfold::io {
namespace {

const ReadOptions as_points{.points = true};

class Text : public Files {
 protected:
  std::unique_ptr<Source> open(std::string_view text, const ReadOptions& options = {}) const {
    return open_source(save("a.csv", text), options);
  }

  void expect_clean_values(std::string_view text, const ReadOptions& options, const char* name = "a.csv") const {
    SCOPED_TRACE(text);
    std::unique_ptr<Source> source;
    ASSERT_NO_THROW(source = open_source(save(name, text), options));
    EXPECT_EQ(source->shape(), (Shape{2, 3}));
    EXPECT_EQ(values_of(*source), (std::vector{1.5, -2.0, 3.25, 4.0, 5000000.01, 6.0}));
  }

  void expect_notice(std::string_view text, std::string_view words) const {
    const std::vector<std::string> notices = open(text)->notices();
    EXPECT_TRUE(notices.size() == 1 && notices[0].find(words) != std::string::npos) << text;
  }
};

TEST_F(Text, OrdinaryVariationsGiveTheCleanResult) {
  for (const char* text : {
           "1.5,-2,3.25\n4,5000000.01,6\n",
           "1.5,-2,3.25\r\n4,5000000.01,6",
           "1.5,-2,3.25\r4,5000000.01,6\r",
           "\ufeff1.5, -2, 3.25\n\n\n4 , 5000000.01 , 6\n\n",
           "x,y,z\n1.5,-2,3.25,\n,,,\n4,5000000.01,6,\n",
           "Survey of 12 May, north field\n\na,b,c\n1.5,-2,3.25\n4,5000000.01,6\n",
           "Rate,1000,Hz\nname,,\nx,y,z\n-,m,\n1.5,-2,3.25\n4,5000000.01,6\n",
           "x,y,z\n,m,m\n1.5,-2,3.25\n4,5000000.01,6\n",
           "# \"made\n% by\n// hand\n1.5 -2 3.25\n# 7 8 9\n   4   5000000.01\t6  \n",
           "1.5\t-2\t3.25\n4\t5000000.01\t6\n",
           "x;y;z\n1,5;-2;3,25\n4;5000000,01;6\n",
           "1,5 -2 3,25\n4 5000000,01 6\n",
           "sep=|\n1.5|-2|3.25\n4|5000000.01|6\n",
           "\"a \"\"1\"\", 2\",\"b\",\"c\"\n\"1,5\",\"-2\",\"3,25\"\n\"4\",\"5000000,01\",\"6\"\n",
           "+1.5,\u22122,325e-2\n4.\u00a0,5.00000001D+06,6E0\n",
           "2\n1.5 -2 3.25\n4 5000000.01 6\n",
           ",x,y,z\n0,1.5,-2,3.25\n1,4,5000000.01,6\n",
           ",,,\n,x,y,z\n,1.5,-2,3.25\n,4,5000000.01,6\n",
       }) {
    expect_clean_values(text, {});
    expect_clean_values(text, as_points);
  }
  expect_clean_values("1\n1.5 -2 3.25 9\n1\n4 5000000.01 6 9\n", as_points, "two_scans.pts");
}

TEST_F(Text, PointsAreFoundByNameAmongFurtherColumns) {
  for (const char* text : {
           "1.5,-2,3.25,oak,7\n4,5000000.01,6,ash tree,\"8,5\"\n",
           "id,Z,y,X,note\nA,3.25,-2,1.5,\nB,6,5000000.01,4,\n",
           "//Z,Y,X\n2\n3.25,-2,1.5\n6,5000000.01,4\n",
           "# z y x\n3.25 -2 1.5\n6 5000000.01 4\n",
           "Z (m) Y (m) X (m)\n3.25 -2 1.5\n6 5000000.01 4\n",
           "Point;Northing;Easting;Elev [m]\n;m;m;m\n1;-2;1,5;3,25\n2;5000000,01;4;6\n",
           "normal_x,posY,posX,h\n0,-2,1.5,3.25\n0,5000000.01,4,6\n",
       }) {
    expect_clean_values(text, as_points);
  }
  EXPECT_EQ(open("id,x,y\n1,2,3\n", as_points)->shape(), (Shape{1, 2}));
  expect_refusal("a.csv", "x,y,x\n1,2,3\n", "line 1, column 3: the header leaves in doubt", as_points);
  expect_refusal("a.csv", "x y z\n1 0.5 0.6 0.7\n", "the header has 3 names, and the rows have 4", as_points);
  expect_refusal("a.csv", "id,x,y\n1,2,3\nTotal,2,3\n", "line 3, column 1: 'Total' marks a summary", as_points);
}

TEST_F(Text, FaultsAreRefusedWithTheirLineAndColumn) {
  for (const auto& [text, cause] : std::initializer_list<std::pair<const char*, const char*>>{
           {"1,2,3\n4,5\n6,7,8\n", "line 2, column 3: the row is too short"},
           {"1 2\n3 4 5\n6 7 8\n", "line 1, column 3: the row is too short"},
           {"1,2,3\r\n\r\n4,5,6\r\n7,8,9,10\r\n", "line 4, column 4: the row is too long"},
           {"1,2,3\r4,five,6\r", "line 2, column 2: 'five' is not a number"},
           {"x,y,z\none,two,3\n4,5,6\n", "line 2, column 1: 'one' is not a number"},
           {"1 two 3\n4 5 6\n", "line 1, column 2: 'two' is not a number"},
           {"1,2,3\nx,y,z\n4,5,6\n", "line 2, column 1: 'x' is not a number"},
           {"1,2,0x10\n", "line 1, column 3: '0x10' is not a number"},
           {"1,2,--3\n", "line 1, column 3: '--3' is not a number"},
           {"1,2,1e999\n", "line 1, column 3: '1e999' is beyond the range"},
           {"1,2,\"3\n", "line 1, column 3: a quote is not closed"},
           {"1 234,5\t6 789,5\t1\n", "line 1, column 1: '1 234,5' has thousands separators"},
           {"1,5;2;3\n4;5;1.234\n", "line 2 has a point in a number, and line 1 a comma"},
           {"1;2;3\n4;5;1.234\n", "line 2: numbers such as 1.234 could have"},
           {"1,234\t2\t3\n", "line 1: numbers such as 1,234 could have"},
           {"x,y,z\n1,5,2,5,3,5\n", "line 1, column 4: the header has 3 names"},
           {"3\n1 2 3\n4 5 6\n", "says 3 rows, and it has 2"},
           {"Dear all,\nno data today.\n", "no numbers"},
           {"\xff\xfe"
            "1",
            "UTF-16"},
       }) {
    expect_refusal("a.csv", text, cause);
    expect_refusal("a.csv", text, cause, as_points);
  }
}

TEST_F(Text, ALoneCommaIsADecimalMarkOnlyWhereThatIsPlain) {
  EXPECT_EQ(open("0,0\n3,4\n")->shape(), (Shape{2, 2}));
  EXPECT_EQ(open("a,b\n3,04\n")->shape(), (Shape{1, 2}));
  EXPECT_EQ(open("sep=,\n3,04\n")->shape(), (Shape{1, 2}));
  EXPECT_EQ(values_of(*open("volts\n1,5\n2,05\n3\n")), (std::vector{1.5, 2.05, 3.0}));
  EXPECT_EQ(values_of(*open("sep=;\n1,5\n")), std::vector{1.5});
  expect_refusal("a.csv", "volts\n1,5\n", "two cells or a decimal comma");
  expect_refusal("a.csv", "1,5\n2,05\n", "two cells or a decimal comma");
}

TEST_F(Text, WholeNumbersAreKeptExactly) {
  using Limits = std::numeric_limits<std::int64_t>;
  const auto wide = open("9223372036854775807\n-9223372036854775808\n");
  EXPECT_EQ(wide->shape(), Shape{2});
  EXPECT_EQ(values_of<std::int64_t>(*wide), (std::vector{Limits::max(), Limits::min()}));
  EXPECT_EQ(values_of<std::uint64_t>(*open("18446744073709551615\n")), std::vector{~std::uint64_t{0}});
  EXPECT_EQ(values_of(*open("1 2 3\n", as_points)), (std::vector{1.0, 2.0, 3.0}));
}

TEST_F(Text, DoubtfulReadingsGetANotice) {
  EXPECT_TRUE(open("# note\nx,y\n1,2.5\n\n3,4\n,\n")->notices().empty());
  expect_notice("9007199254740993,0.5\n", "line 1 has a whole number too long");
  expect_notice("1,2.5\n,\n3,4\n", "line 2 has no values");
  expect_notice("21,5\n22,0\n", "line 1 is read as two cells");
  expect_notice("1.5\n\n2.5\n", "line 2 has no values");
  expect_notice("value\nabout 1.5\n2.5\n", "line 3 is the first row");
  expect_notice(",a\n0,1.5\n", "row labels");
  expect_notice("0,1\n0.5,0.25\n", "numbers the columns");
}

TEST_F(Text, NoRowsAreAnEmptyArray) {
  EXPECT_EQ(open("")->shape(), Shape{0});
  EXPECT_EQ(open("# nothing\n\n", as_points)->shape(), (Shape{0, 3}));
  EXPECT_EQ(open("a,b\n")->shape(), (Shape{0, 2}));
  EXPECT_EQ(open_source(save("a.pts", "0\n"), as_points)->shape(), (Shape{0, 3}));
}

TEST_F(Text, LimitsAreEnforced) {
  expect_refusal("a.csv", "1\n" + std::string(longest_line + 2 * mebibyte, '7'), "line 2 is longer than the limit");
  std::string prose;
  while (std::ssize(prose) < 2 * longest_text_header) prose += std::string(200, 'a') + "\n";
  expect_refusal("a.csv", prose + "1\n", "no numbers within the limit");
}

TEST_F(Text, TheFirstFaultIsReportedWhateverTheThreads) {
  std::string text;
  for (int line = 1; line <= 90000; ++line) text += line % 30000 == 0 ? "1,x\r\n" : "1,2\r\n";
  expect_refusal("a.csv", text, "line 30000, column 2", {.threads = 4});
}

TEST_F(Text, RandomBitsReadBackTheSame) {
  std::mt19937_64 random(2);
  // Many short rows, and rows far longer than a block.
  for (const Shape& shape : {Shape{9000, 3}, Shape{3, 40000}}) {
    std::vector<double> values{-0.0, 5e-324, 1e22, 3.0, HUGE_VAL, quiet_nan<double>()};
    while (std::ssize(values) < shape[0] * shape[1]) values.push_back(with_quiet_nan(std::bit_cast<double>(random())));
    const std::string bytes(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(double));
    const auto array = open_source(save("a.bin", bytes), {.raw_dtype = DType::float64, .raw_shape = shape});
    const std::shared_ptr text = open_source(written(shape[1] == 3 ? "a.csv" : "a.txt", *array), {.threads = 3});
    ASSERT_EQ(text->shape(), shape);
    EXPECT_TRUE(contents_of(*text) == bytes);

    const auto turned = transposed(text);
    std::vector<double> columns(values.size());
    parallel_for(3, turned->size(), 7001, [&](Range part, int /*thread*/) {
      turned->read(part, reinterpret_cast<std::byte*>(&columns[part.begin]));
    });
    for (Index i = 0; i < turned->size(); ++i) {
      ASSERT_EQ(bytes_of(columns[i]), bytes_of(values[i % shape[0] * shape[1] + i / shape[0]])) << i;
    }
    expect_parts_to_match_whole(*text);
  }
}

TEST_F(Text, NarrowTypesAreWrittenWithTheirExactValues) {
  const auto write = [&](const std::string& bytes, DType dtype) {
    return File::open_input(written("a.csv", *open_source(save("a.bin", bytes), {.raw_dtype = dtype})))
        .read_up_to(0, 99);
  };
  EXPECT_EQ(write(bytes_of(0.1F) + bytes_of(2.0F), DType::float32), "0.10000000149011612\n2.0\n");
  EXPECT_EQ(write("\x80\x7f", DType::int8), "-128\n127\n");
  EXPECT_EQ(write(bytes_of(~std::uint64_t{0}), DType::uint64), "18446744073709551615\n");
  EXPECT_THROW(output_format({"a.csv", DType::int64, {1, 2, 3}}), InputError);
}

TEST_F(Text, AFileThatChangesAfterOpeningIsAFailure) {
  const auto source = open("1,2\n3,4\n");
  File::open_existing(source->name(), "").write(4, "x");
  EXPECT_THROW(contents_of(*source), RunError);
}

}  // namespace
}  // namespace rankfold::io
