#include "io/points/mesh.hpp"

#include "core/error.hpp"
#include "io/columns.hpp"
#include "io/points/mesh_parsers.hpp"
#include "io/rows.hpp"

namespace rankfold::io {
namespace {

using Parse = ParsedMesh (*)(const File& file);

class Vertices final : public RowSource {
 public:
  Vertices(const std::string& path, ParsedMesh mesh, std::vector<Index> axes)
      : RowSource(path, mesh.dtype, table_shape(std::ssize(mesh.vertices), std::ssize(axes))),
        vertices_(std::move(mesh.vertices)),
        axes_(std::move(axes)) {}

 private:
  void read_rows(Range rows, std::byte* destination) const override {
    for (Index row = rows.begin; row < rows.end; ++row) {
      for (const Index axis : axes_) {
        const double value = vertices_[row][axis];
        destination =
            dtype() == DType::float32 ? store(destination, static_cast<float>(value)) : store(destination, value);
      }
    }
  }

  std::vector<std::array<double, 3>> vertices_;
  std::vector<Index> axes_;
};

std::unique_ptr<Source> open_vertices(Parse parse, const std::string& path, const ReadOptions& options) {
  ColumnList columns;
  columns.names = {"x", "y", "z"};
  columns.count = 3;
  return std::make_unique<Vertices>(path, parse(File::open_input(path)),
                                    columns.choose(options.part.empty() ? "x,y,z" : options.part, path));
}

/// Null for PLY, and for what is no mesh.
Parse parser_of(const std::string& path) {
  const std::string extension = extension_of(path);
  return extension == ".obj" ? parse_obj : extension == ".off" ? parse_off : extension == ".stl" ? parse_stl : nullptr;
}

}  // namespace

void Faces::add(std::span<const Index> corners) {
  const Index size = std::ssize(corners);
  for (Index last = 2; size > 0 && last < std::max<Index>(size, 3); ++last) {
    triangles.push_back({corners[0], corners[std::min(last - 1, size - 1)], corners[std::min(last, size - 1)]});
    owners.push_back(count);
  }
  ++count;
}

void Faces::check(const std::string& owner, Index vertices) const {
  for (std::size_t i = 0; i < triangles.size(); ++i) {
    for (const Index corner : triangles[i]) {
      if (corner >= 0 && corner < vertices) continue;
      throw InputError("{}: face {} names vertex {}, and there are {} vertices; all are counted from 0", owner,
                       owners[i], corner, vertices);
    }
  }
}

std::unique_ptr<Source> open_obj(const std::string& path, const ReadOptions& options) {
  return open_vertices(parse_obj, path, options);
}

std::unique_ptr<Source> open_off(const std::string& path, const ReadOptions& options) {
  return open_vertices(parse_off, path, options);
}

std::unique_ptr<Source> open_stl(const std::string& path, const ReadOptions& options) {
  return open_vertices(parse_stl, path, options);
}

bool has_faces(const std::string& path) {
  if (extension_of(path) == ".ply") return ply_has_faces(File::open_input(path));
  return read_faces(path).count > 0;
}

Faces read_faces(const std::string& path) {
  if (extension_of(path) == ".ply") return parse_ply_faces(File::open_input(path));
  const Parse parse = parser_of(path);
  return parse ? parse(File::open_input(path)).faces : Faces{};
}

}  // namespace rankfold::io
