// OBJ, OFF and STL. The libraries that read them round to float32, or renumber the vertices.

#include "io/points/mesh_parsers.hpp"

#include "core/error.hpp"
#include "io/columns.hpp"
#include "io/lines/lines.hpp"

namespace rankfold::io {
namespace {

constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
constexpr Index stl_header_bytes = 84;
constexpr Index stl_facet_bytes = 50;
constexpr Index stl_facets_per_read = 1 << 14;

Index start_of_text(const File& file) {
  return file.read_up_to(0, std::ssize(byte_order_mark)) == byte_order_mark ? std::ssize(byte_order_mark) : 0;
}

/// The first number of "7/2/3". It counts from 1, or back from the latest vertex.
Index parse_obj_corner(Words words, Index column, Index vertices) {
  const std::optional<Whole> number = parse_whole(words[column].substr(0, words[column].find('/')));
  if (!number || *number == 0 || *number < -vertices || *number > element_limit) {
    throw CellError{column, excerpt(words[column]) + " is not the number of a vertex"};
  }
  return static_cast<Index>(*number > 0 ? *number - 1 : vertices + *number);
}

/// Padding may follow the facets, but nothing that could be another.
void check_stl_end(const File& file, Index facets) {
  const Index end = Records{stl_header_bytes, facets, stl_facet_bytes}.end_in(file, "facets");
  if (file.size() - end < stl_facet_bytes) return;
  const char padding = file.read_up_to(end, 1).front();
  for (Index offset = end; offset < file.size(); offset += mebibyte) {
    if (file.read_up_to(offset, mebibyte).find_first_not_of(padding) == std::string::npos) continue;
    throw InputError("{}: its header counts {} facets, but it holds the bytes of {}; export it again", file.name(),
                     facets, (file.size() - stl_header_bytes) / stl_facet_bytes);
  }
}

class BinaryStlVertices final : public RowSource {
 public:
  BinaryStlVertices(File file, Index facets, const std::vector<Index>& axes)
      : RowSource(file.name(), DType::float32, table_shape(3 * facets, std::ssize(axes))),
        file_(std::move(file)),
        axes_(axes) {}

 private:
  void read_rows(Range rows, std::byte* destination) const override {
    constexpr Index vector_bytes = 3 * sizeof(float);
    std::vector<char> bytes;
    for (Index row = rows.begin; row < rows.end;) {
      const Range facets{row / 3, std::min(row / 3 + stl_facets_per_read, ceil_div(rows.end, 3))};
      bytes.resize(facets.size() * stl_facet_bytes);
      file_.read(stl_header_bytes + facets.begin * stl_facet_bytes, bytes.data(), std::ssize(bytes));
      for (; row < std::min(3 * facets.end, rows.end); ++row) {
        // The normal comes first.
        const char* vertex = &bytes[(row / 3 - facets.begin) * stl_facet_bytes + (1 + row % 3) * vector_bytes];
        for (const Index axis : axes_) destination = store(destination, load<float>(vertex + axis * sizeof(float)));
      }
    }
  }

  File file_;
  std::vector<Index> axes_;
};

void take_obj_line(Words words, MeshPiece& piece) {
  if (words[0] != "f") return;
  if (words.size() < 4) throw CellError{std::ssize(words), "a face needs three corners"};
  piece.corners.clear();
  for (Index column = 1; column < std::ssize(words); ++column)
    piece.corners.push_back(parse_obj_corner(words, column, piece.counted));
  piece.faces.add(piece.corners);
}

void take_stl_line(Words words, MeshPiece& piece) {
  const std::string keyword = lower_case(words[0]);
  if (keyword.starts_with("end") && piece.first_loose < piece.counted) {
    piece.corners.clear();
    while (piece.first_loose < piece.counted) piece.corners.push_back(piece.first_loose++);
    if (piece.corners.size() < 3) throw CellError{0, "a facet needs three vertices"};
    piece.faces.add(piece.corners);
  } else if (keyword == "facet") {
    if (std::ranges::count(words, "vertex") > 0) throw CellError{0, "each vertex needs a line of its own"};
    piece.has_ended = false;
  }
  if (keyword.starts_with("endsolid") || (keyword == "end" && lower_case(words.back()) != "facet"))
    piece.has_ended = true;
}

}  // namespace

MeshGrammar obj_grammar(const File& file) {
  if (file.read_up_to(0, kibibyte).find('\0') != std::string::npos) {
    throw InputError("{}: is not Wavefront OBJ text in ASCII or UTF-8", file.name());
  }
  return {.origin = start_of_text(file),
          .counts = [](Words words) { return words[0] == "v"; },
          .x_word = 1,
          .take = take_obj_line};
}

MeshGrammar off_grammar(const File& file, Index& faces) {
  bool began = false;
  std::optional<Index> counted;
  const auto take_header = [&](Words words) {
    std::vector<std::string_view> counts;
    if (!std::exchange(began, true)) {
      // Letters before OFF announce columns after z. ModelNet's files have no space between it and the counts.
      const std::size_t mark = words[0].find("OFF");
      if (mark == std::string_view::npos || mark != words[0].find_first_not_of("STCN") || words.back() == "BINARY") {
        throw CellError{0, "only OFF text in three dimensions is read, which starts with OFF, COFF or NOFF"};
      }
      counts.assign(words.begin(), words.end());
      counts[0].remove_prefix(mark + 3);
      words = Words(counts).subspan(counts[0].empty() ? 1 : 0);
      if (words.empty()) return true;
    }
    counted = count_at(words, 0, "the number of vertices");
    faces = count_at(words, 1, "the number of faces");
    return false;
  };
  const Index start = start_of_text(file);
  const Index origin = for_each_line(file, find_lines(file, {start, start + longest_text_header}, start), take_header);
  if (!counted) throw InputError("{}: the OFF header is missing, or has no counts", file.name());
  const Index vertices = *counted;
  return {.origin = origin,
          .most_vertices = vertices,
          .take =
              [vertices, faces](Words words, MeshPiece& piece) {
                if (piece.counted - vertices < faces) add_counted_face(words, 0, piece);
              },
          .check_end =
              [name = file.name(), vertices, faces](Index lines, bool) {
                if (lines < vertices) reject_missing_rows(name, vertices, "vertices", lines);
                if (lines - vertices < faces) reject_missing_rows(name, faces, "faces", lines - vertices);
              }};
}

MeshGrammar text_stl_grammar(const File& file) {
  return {.origin = start_of_text(file),
          .counts = [](Words words) { return lower_case(words[0]) == "vertex"; },
          .x_word = 1,
          .take = take_stl_line,
          .may_end = [](Words words) { return lower_case(words[0]).starts_with("end"); },
          .check_end =
              [name = file.name()](Index, bool has_ended) {
                if (has_ended) return;
                throw InputError("{}: the STL text does not end in 'endsolid'; it may have been cut short", name);
              }};
}

// Binary files may start with "solid" too, but no text has a zero byte, as a count under 2^24 does.
std::optional<Index> binary_stl_facets(const File& file) {
  const std::string header = file.read_up_to(0, stl_header_bytes);
  const bool whole = std::ssize(header) == stl_header_bytes;
  const Index facets = whole ? load<std::uint32_t>(&header[stl_header_bytes - 4]) : 0;
  const bool sized_as_binary = file.size() == stl_header_bytes + facets * stl_facet_bytes;
  const bool reads_as_text =
      lower_case(header).find("solid") != std::string::npos && header.find('\0') == std::string::npos;
  if (reads_as_text && !sized_as_binary) return std::nullopt;
  if (!whole) throw InputError("{}: is too short for binary STL, and does not start with 'solid'", file.name());
  check_stl_end(file, facets);
  return facets;
}

std::unique_ptr<Source> open_binary_stl(File file, Index facets, const std::vector<Index>& axes) {
  return std::make_unique<BinaryStlVertices>(std::move(file), facets, axes);
}

}  // namespace rankfold::io
