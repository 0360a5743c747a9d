#include "core/error.hpp"
#include "io/points/mesh_parsers.hpp"
#include "io/points/ply.hpp"

namespace rankfold::io {
namespace {

Index corner_field(const File& file, const Fields& fields) {
  const auto found = std::ranges::find_if(fields, [](const Field& field) {
    const std::string name = lower_case(field.name);
    return field.length_dtype && !is_float(field.dtype) && (name == "vertex_indices" || name == "vertex_index");
  });
  if (found == fields.end())
    throw InputError("{}: its faces have no list of integers named vertex_indices", file.name());
  return found - fields.begin();
}

Index load_integer(const char* bytes, DType dtype, std::endian order) {
  return visit(dtype, [&]<class T>(T) {
    if constexpr (std::is_integral_v<T>) return static_cast<Index>(load<T>(bytes, order));
    return Index{0};
  });
}

Faces parse_block(const File& file, const PlyElement& element, Index wanted, const BlockStart& start,
                  const BlockStart& end) {
  const std::string bytes = file.read_up_to(start.offset, end.offset - start.offset);
  std::string_view rest = bytes;
  const auto take = [&](Index count, DType dtype) {
    if (count < 0 || count > std::ssize(rest) / size_of(dtype)) reject_changed_file(file.name());
    return std::exchange(rest, rest.substr(count * size_of(dtype))).data();
  };
  Faces faces;
  std::vector<Index> corners;
  while (faces.count < end.row - start.row) {
    for (Index number = 0; number < std::ssize(element.fields); ++number) {
      const Field& field = element.fields[number];
      const std::optional<DType> length = field.length_dtype;
      const Index count = length ? load_integer(take(1, *length), *length, field.order) : field.count;
      const char* values = take(count, field.dtype);
      if (number != wanted) continue;
      corners.resize(count);
      for (Index i = 0; i < count; ++i)
        corners[i] = load_integer(values + i * size_of(field.dtype), field.dtype, field.order);
    }
    faces.add(corners);
  }
  return faces;
}

Faces read_binary(const File& file, const PlyElement& element, Index offset, const Team& team) {
  const Index wanted = corner_field(file, element.fields);
  // This also shows that every record is whole, and within longest_record.
  const std::vector<BlockStart> blocks = index_records(file, offset, element.count, element.fields, "faces", team);
  return parse_blocks_of_faces(file, std::ssize(blocks) - 1, team, [&](Index block) {
    return parse_block(file, element, wanted, blocks[block], blocks[block + 1]);
  });
}

Faces read_text(const File& file, const PlyElement& element, Index offset, const Team& team) {
  const auto before = std::span(element.fields).first(corner_field(file, element.fields));
  const auto take = [&](Words words, MeshPiece& piece) {
    if (piece.counted >= element.count) return;
    Index first = 0;
    for (const Field& field : before) {
      const bool counted = field.length_dtype && first < std::ssize(words);
      first += 1 + (counted ? std::min(parse_count(words[first]).value_or(longest_record), longest_record) : 0);
    }
    add_counted_face(words, first, piece);
  };
  const auto check_end = [&](Index lines, bool) {
    if (lines < element.count) reject_missing_rows(file.name(), element.count, "faces", lines);
  };
  return parse_text_faces(file, {.origin = offset, .most_vertices = 0, .take = take, .check_end = check_end}, team);
}

}  // namespace

bool ply_has_faces(const File& file) {
  const PlyHeader header = read_ply_header(file);
  const PlyElement* element = header.find("face");
  return element && element->count > 0;
}

Faces parse_ply_faces(const File& file, const Team& team) {
  const PlyHeader header = read_ply_header(file);
  const PlyElement* element = header.find("face");
  if (!element || element->count == 0) return {};
  return (header.binary_order ? read_binary : read_text)(file, *element, header.offset_of(file, *element, team), team);
}

}  // namespace rankfold::io
