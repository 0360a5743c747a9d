// OBJ, OFF and STL. The libraries that read them round to float32, or renumber the vertices.

#include "io/points/mesh_parsers.hpp"

#include "core/error.hpp"
#include "io/lines/held_text.hpp"
#include "io/lines/lines.hpp"
#include "io/rows.hpp"

namespace rankfold::io {
namespace {

using Words = std::span<const std::string_view>;

constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
constexpr Index stl_header_bytes = 84;
constexpr Index stl_facet_bytes = 50;
constexpr Index stl_facets_per_read = 1 << 14;

void split_words(std::string_view line, std::vector<std::string_view>& words) {
  words.clear();
  const auto is_blank = [](char letter) { return letter == ' ' || letter == '\t'; };
  for (const char* start = std::find_if_not(line.begin(), line.end(), is_blank); start != line.end();) {
    const char* end = std::find_if(start, line.end(), is_blank);
    words.emplace_back(start, end);
    start = std::find_if_not(end, line.end(), is_blank);
  }
}

std::array<double, 3> parse_vertex(Words words, Index first) {
  std::array<double, 3> vertex{};
  for (Index column = first; column < first + 3; ++column) {
    if (column >= std::ssize(words)) throw CellError{column, "a vertex needs x, y and z"};
    const std::optional<double> value = parse_real(words[column]);
    if (!value) throw CellError{column, why_not_a_number(words[column])};
    vertex[column - first] = *value;
  }
  return vertex;
}

Index count_at(Words words, Index column, const char* what) {
  if (column >= std::ssize(words)) throw CellError{column, fmt::format("{} is missing", what)};
  if (const std::optional<Index> count = parse_count(words[column])) return *count;
  throw CellError{column, fmt::format("{} is not {}", excerpt(words[column]), what)};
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

ParsedMesh parse_binary_stl(const File& file, Index facets) {
  check_stl_end(file, facets);
  ParsedMesh mesh{.dtype = DType::float32};
  for (Index first = 0; first < facets; first += stl_facets_per_read) {
    std::vector<char> bytes(std::min(stl_facets_per_read, facets - first) * stl_facet_bytes);
    file.read(stl_header_bytes + first * stl_facet_bytes, bytes.data(), std::ssize(bytes));
    for (Index start = 0; start < std::ssize(bytes); start += stl_facet_bytes) {
      const auto value = [&](Index number) { return load<float>(&bytes[start + 4 * number]); };
      const Index row = std::ssize(mesh.vertices);
      // The normal comes first.
      for (Index x = 3; x < 12; x += 3) mesh.vertices.push_back({value(x), value(x + 1), value(x + 2)});
      mesh.faces.add(std::array{row, row + 1, row + 2});
    }
  }
  return mesh;
}

ParsedMesh parse_text_stl(const File& file) {
  ParsedMesh mesh;
  std::vector<Index> corners;
  bool ended = false;
  for_each_line(file, 0, [&](Words words) {
    const std::string keyword = lower_case(words[0]);
    if (keyword == "vertex") {
      corners.push_back(std::ssize(mesh.vertices));
      mesh.vertices.push_back(parse_vertex(words, 1));
    } else if (keyword.starts_with("end") && !corners.empty()) {
      if (corners.size() < 3) throw CellError{0, "a facet needs three vertices"};
      mesh.faces.add(std::exchange(corners, {}));
    } else if (keyword == "facet" && std::ranges::count(words, "vertex") > 0) {
      throw CellError{0, "each vertex needs a line of its own"};
    }
    const bool is_end = keyword.starts_with("endsolid") || (keyword == "end" && lower_case(words.back()) != "facet");
    ended = is_end || (ended && keyword != "facet");
    return true;
  });
  if (!ended) throw InputError("{}: the STL text does not end in 'endsolid'; it may have been cut short", file.name());
  return mesh;
}

}  // namespace

void for_each_line(const File& file, Index offset, const std::function<bool(Words)>& take) {
  if (offset == 0 && file.read_up_to(0, std::ssize(byte_order_mark)) == byte_order_mark) {
    offset = std::ssize(byte_order_mark);
  }
  std::vector<std::string_view> words;
  std::string continued;
  while (offset < file.size()) {
    const HeldText lines(file, find_lines(file, {offset, offset + mebibyte}, offset));
    std::string_view rest = lines.text();
    while (!rest.empty()) {
      const Index start = lines.offset_of(rest);
      std::string_view line = take_line(rest);
      line = trimmed(line.substr(0, line.find('#')));
      if (line.ends_with('\\')) {
        continued.append(line).back() = ' ';
        continue;
      }
      split_words(continued.empty() ? line : continued.append(line), words);
      try {
        if (!words.empty() && !take(words)) return;
      } catch (const CellError& error) {
        reject_line(file, start, error);
      }
      continued.clear();
    }
    offset = lines.offset_of(rest);
  }
}

void parse_counted_corners(Words words, Index first, std::vector<Index>& corners) {
  corners.clear();
  const Index count = count_at(words, first, "a number of corners");
  for (Index corner = 0; corner < count; ++corner) {
    corners.push_back(count_at(words, first + 1 + corner, "the number of a vertex"));
  }
}

ParsedMesh parse_obj(const File& file) {
  if (file.read_up_to(0, kibibyte).find('\0') != std::string::npos) {
    throw InputError("{}: is not Wavefront OBJ text in ASCII or UTF-8", file.name());
  }
  ParsedMesh mesh;
  std::vector<Index> corners;
  for_each_line(file, 0, [&](Words words) {
    if (words[0] == "v") mesh.vertices.push_back(parse_vertex(words, 1));
    if (words[0] != "f") return true;
    if (words.size() < 4) throw CellError{std::ssize(words), "a face needs three corners"};
    corners.clear();
    for (Index column = 1; column < std::ssize(words); ++column) {
      corners.push_back(parse_obj_corner(words, column, std::ssize(mesh.vertices)));
    }
    mesh.faces.add(corners);
    return true;
  });
  return mesh;
}

ParsedMesh parse_off(const File& file) {
  ParsedMesh mesh;
  bool began = false;
  std::optional<Index> vertices;
  Index faces = 0;
  std::vector<Index> corners;
  for_each_line(file, 0, [&](Words words) {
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
    if (!vertices) {
      vertices = count_at(words, 0, "the number of vertices");
      faces = count_at(words, 1, "the number of faces");
    } else if (std::ssize(mesh.vertices) < *vertices) {
      mesh.vertices.push_back(parse_vertex(words, 0));
    } else {
      parse_counted_corners(words, 0, corners);
      mesh.faces.add(corners);
    }
    return std::ssize(mesh.vertices) < *vertices || mesh.faces.count < faces;
  });
  if (!vertices) throw InputError("{}: the OFF header is missing, or has no counts", file.name());
  if (std::ssize(mesh.vertices) < *vertices)
    reject_missing_rows(file, *vertices, "vertices", std::ssize(mesh.vertices));
  if (mesh.faces.count < faces) reject_missing_rows(file, faces, "faces", mesh.faces.count);
  return mesh;
}

// Binary files may start with "solid" too, but no text has a zero byte, as a count under 2^24 does.
ParsedMesh parse_stl(const File& file) {
  const std::string header = file.read_up_to(0, stl_header_bytes);
  const bool whole = std::ssize(header) == stl_header_bytes;
  const Index facets = whole ? load<std::uint32_t>(&header[stl_header_bytes - 4]) : 0;
  const bool sized_as_binary = file.size() == stl_header_bytes + facets * stl_facet_bytes;
  const bool reads_as_text =
      lower_case(header).find("solid") != std::string::npos && header.find('\0') == std::string::npos;
  if (reads_as_text && !sized_as_binary) return parse_text_stl(file);
  if (!whole) throw InputError("{}: is too short for binary STL, and does not start with 'solid'", file.name());
  return parse_binary_stl(file, facets);
}

}  // namespace rankfold::io
