#include "io/points/ply.hpp"

#include "core/error.hpp"
#include "io/lines/lines.hpp"

namespace rankfold::io {
namespace {

/// The original names, in the order of DType. Files may use NumPy's names too.
constexpr std::array<std::string_view, all_dtypes.size()> type_names{
    "char", "uchar", "short", "ushort", "int", "uint", "", "", "", "float", "double"};

std::string_view type_name(DType dtype) { return type_names[static_cast<std::size_t>(dtype)]; }

DType parse_type(const HeaderLines& lines, std::string_view word) {
  for (const DType dtype : all_dtypes) {
    if (word == name_of(dtype) || (word == type_name(dtype) && !word.empty())) return dtype;
  }
  lines.reject(excerpt(word) + " is not a type");
}

Field parse_property(const HeaderLines& lines, const Cells& words) {
  if (words.size() >= 5 && words[1] == "list") {
    const DType length_dtype = parse_type(lines, words[2]);
    if (is_float(length_dtype)) lines.reject("the length of a list must be an integer");
    return {.name = std::string(words[4]), .dtype = parse_type(lines, words[3]), .length_dtype = length_dtype};
  }
  if (words.size() < 3) lines.reject("a property needs a type and a name");
  // Some writers leave spaces in a name; "x error" must not pass for "x".
  return {.name = std::string(words[2].begin(), words.back().end()), .dtype = parse_type(lines, words[1])};
}

std::optional<std::endian> parse_format(const HeaderLines& lines, std::string_view word) {
  if (word == "binary_little_endian") return std::endian::little;
  if (word == "binary_big_endian") return std::endian::big;
  if (word != "ascii") lines.reject(excerpt(word) + " is not ascii, binary_little_endian or binary_big_endian");
  return std::nullopt;
}

}  // namespace

PlyHeader read_ply_header(const File& file) {
  if (lower_case(file.read_up_to(0, 3)) != "ply") {
    throw InputError("{}: is not a PLY file: it does not start with 'ply'", file.name());
  }
  HeaderLines lines(file, "PLY", "end_header");
  lines.next();
  PlyHeader header;
  bool has_format = false;
  for (Cells words = lines.next(); words[0] != "end_header"; words = lines.next()) {
    if (words[0] == "format" && words.size() > 1) {
      header.binary_order = parse_format(lines, words[1]);
      has_format = true;
    } else if (words[0] == "element" && words.size() == 3) {
      header.elements.push_back({lower_case(words[1]), lines.count(words[2])});
    } else if (words[0] == "property" && !header.elements.empty()) {
      header.elements.back().fields.push_back(parse_property(lines, words));
    } else if (words[0] != "comment" && words[0] != "obj_info") {
      // Some exporters sign the header with a line of their own. Among the elements it could be a misspelt one.
      if (header.elements.empty() && words[0] != "element" && words[0] != "property") continue;
      lines.reject(excerpt({words[0].begin(), words.back().end()}) + " is not understood");
    }
  }
  if (!has_format) lines.reject("there was no format line");
  for (PlyElement& element : header.elements) {
    for (Field& field : element.fields) field.order = header.binary_order.value_or(field.order);
  }
  header.size = lines.offset();
  return header;
}

const PlyElement* PlyHeader::find(std::string_view name) const {
  const auto found = std::ranges::find(elements, name, &PlyElement::name);
  return found == elements.end() ? nullptr : &*found;
}

Index PlyHeader::offset_of(const File& file, const PlyElement& element, const Team& team) const {
  Index offset = size;
  for (const auto& [name, count, fields] : std::span(elements.data(), &element)) {
    if (fields.empty()) continue;
    const std::string what = excerpt(name) + " elements";
    offset =
        binary_order ? skip_records(file, offset, count, fields, what) : skip_lines(file, offset, count, what, team);
  }
  return offset;
}

std::unique_ptr<Source> open_ply(const std::string& path, const ReadOptions& options) {
  File file = File::open_input(path);
  const PlyHeader header = read_ply_header(file);
  const PlyElement* vertices = header.find("vertex");
  if (!vertices) throw InputError("{}: the PLY header has no 'vertex' element", path);
  const Index offset = header.offset_of(file, *vertices, options.team_or_alone());
  return (header.binary_order ? binary_points : text_points)(std::move(file), offset, vertices->count, vertices->fields,
                                                             options);
}

}  // namespace rankfold::io
