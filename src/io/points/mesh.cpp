#include "io/points/mesh.hpp"

#include "core/error.hpp"
#include "io/columns.hpp"
#include "io/points/mesh_parsers.hpp"
#include "io/rows.hpp"

namespace rankfold::io {
namespace {

bool is_of_meshes(std::string_view extension) {
  return extension == ".ply" || extension == ".obj" || extension == ".off" || extension == ".stl";
}

std::vector<Index> axes_of(const std::string& path, const ReadOptions& options) {
  ColumnList columns;
  columns.names = {"x", "y", "z"};
  columns.count = 3;
  return columns.choose(options.part.empty() ? "x,y,z" : options.part, path);
}

std::unique_ptr<Source> open_text(File& file, MeshGrammar grammar, const ReadOptions& options) {
  const std::vector<Index> axes = axes_of(file.name(), options);
  return open_text_vertices(std::move(file), std::move(grammar), axes, options.team_or_alone());
}

Faces faces_of_stl(const File& file, const Team& team) {
  const std::optional<Index> facets = binary_stl_facets(file);
  if (!facets) return parse_text_faces(file, text_stl_grammar(file), team);
  Faces faces;
  const Range own = team.share(*facets);
  for (Index row = 3 * own.begin; row < 3 * own.end; row += 3) faces.add(std::array{row, row + 1, row + 2});
  return faces;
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

Faces parse_blocks_of_faces(const File& file, Index blocks, const Team& team,
                            const std::function<Faces(Index)>& parse) {
  const Range own = team.share(blocks);
  std::vector<Faces> parts(own.size());
  team.scan(file.name(), blocks, [&](Index block, int) {
    Faces part = parse(block);
    if (block >= own.begin && block < own.end) parts[block - own.begin] = std::move(part);
  });
  Faces all;
  for (Faces& part : parts) {
    all.triangles.insert(all.triangles.end(), part.triangles.begin(), part.triangles.end());
    for (const Index owner : part.owners) all.owners.push_back(all.count + owner);
    all.count += std::exchange(part, {}).count;
  }
  return all;
}

std::unique_ptr<Source> open_obj(const std::string& path, const ReadOptions& options) {
  File file = File::open_input(path);
  return open_text(file, obj_grammar(file), options);
}

std::unique_ptr<Source> open_off(const std::string& path, const ReadOptions& options) {
  File file = File::open_input(path);
  Index faces = 0;
  return open_text(file, off_grammar(file, faces), options);
}

std::unique_ptr<Source> open_stl(const std::string& path, const ReadOptions& options) {
  File file = File::open_input(path);
  const std::optional<Index> facets = binary_stl_facets(file);
  return facets ? open_binary_stl(std::move(file), *facets, axes_of(path, options))
                : open_text(file, text_stl_grammar(file), options);
}

bool has_faces(const std::string& path, const Team& team) {
  const std::string extension = extension_of(path);
  if (!is_of_meshes(extension)) return false;
  const File file = File::open_input(path);
  if (extension == ".ply") return ply_has_faces(file);
  if (extension == ".obj")
    return has_line(
        file, obj_grammar(file), [](Words words) { return words[0] == "f"; }, team);
  if (Index faces = 0; extension == ".off") {
    off_grammar(file, faces);
    return faces > 0;
  }
  if (const std::optional<Index> facets = binary_stl_facets(file)) return *facets > 0;
  const MeshGrammar grammar = text_stl_grammar(file);
  return has_line(file, grammar, grammar.counts, team);
}

Faces read_faces(const std::string& path, const Team& team) {
  const std::string extension = extension_of(path);
  if (!is_of_meshes(extension)) return {};
  const File file = File::open_input(path);
  if (extension == ".ply") return parse_ply_faces(file, team);
  if (extension == ".stl") return faces_of_stl(file, team);
  Index promised = 0;
  return parse_text_faces(file, extension == ".obj" ? obj_grammar(file) : off_grammar(file, promised), team);
}

}  // namespace rankfold::io
