#include "algorithms/points/meshes/meshes.hpp"

#include <algorithm>

#include "algorithms/points/clouds.hpp"
#include "io/rows.hpp"
#include "kernels/generate/values.hpp"
#include "kernels/nearest/triangle.hpp"

namespace rankfold::algorithms {
namespace {

using Vector = nearest::Vector<double>;

constexpr Index gathered_bytes = 4 * mebibyte;

/// Collective. Shows every rank all of a table, a few packed rows at a time, in host memory.
void for_each_piece(Job& job, const io::Source& table, const Slicing& slicing,
                    const std::function<void(const char* values, Index rows)>& take) {
  const Index row_bytes = slicing.elements_per_row * size_of(table.dtype());
  const Index step = ceil_div(gathered_bytes, row_bytes);
  std::vector<char> values;
  for (Index first = 0; first < table.row_count(); first += step) {
    const Range rows{first, std::min(first + step, table.row_count())};
    values.resize(rows.size() * row_bytes);
    job.device().download(values.data(), job.gather(table, slicing.part(rows)).data, std::ssize(values));
    take(values.data(), rows.size());
  }
}

io::Faces faces_in_table(Job& job, const io::Source& table) {
  io::Faces faces;
  std::vector<Index> corners(table.shape()[1]);
  for_each_piece(job, table, by_rows(std::ssize(corners)), [&](const char* values, Index rows) {
    visit(table.dtype(), [&]<class T>(T) {
      if constexpr (std::is_integral_v<T>) {
        for (Index row = 0; row < rows; ++row, values += corners.size() * sizeof(T)) {
          for (std::size_t i = 0; i < corners.size(); ++i)
            corners[i] = static_cast<Index>(io::load<T>(values + i * sizeof(T)));
          faces.add(corners);
        }
      }
    });
  });
  return faces;
}

[[noreturn]] void reject_missing_faces(const std::string& name) {
  throw InputError("{}: has no faces, so it has no {}; {} takes it as points", name, mention_flag("surface"),
                   mention_flag("vertices"));
}

io::Faces faces_in_files(const std::vector<FileRows>& files) {
  io::Faces all;
  for (const FileRows& file : files) {
    const io::Faces faces = io::read_faces(file.path);
    if (faces.count == 0 && !file.rows.empty()) reject_missing_faces(file.path);
    faces.check(file.path, file.rows.size());
    const Index first = file.rows.begin;
    for (const auto& [a, b, c] : faces.triangles) all.triangles.push_back({first + a, first + b, first + c});
    for (const Index owner : faces.owners) all.owners.push_back(all.count + owner);
    all.count += faces.count;
  }
  return all;
}

std::byte* put(std::byte* destination, DType dtype, const Vector& vector, double z_scale = 1) {
  if (dtype == DType::float64) return io::store(destination, Vector{vector.x, vector.y, vector.z * z_scale});
  const auto narrow = [](double value) { return static_cast<float>(value); };
  return io::store(destination, std::array{narrow(vector.x), narrow(vector.y), narrow(vector.z) * narrow(z_scale)});
}

/// It has two coordinates or three.
std::byte* put_row(std::byte* destination, const io::Source& table, const Vector& point) {
  std::array<std::byte, sizeof(Vector)> bytes{};
  put(bytes.data(), table.dtype(), point);
  return std::copy_n(bytes.begin(), table.shape()[1] * size_of(table.dtype()), destination);
}

}  // namespace

MeshInput MeshInput::open(Job& job, const Input& given, std::shared_ptr<const io::Source> vertices, const Input& faces,
                          const std::string& role) {
  MeshInput mesh{std::move(vertices)};
  if (std::holds_alternative<std::string>(given.origin)) {
    mesh.files = job.input_files();
    const int latest = mesh.files.back().input;
    std::erase_if(mesh.files, [&](const FileRows& file) { return file.input != latest; });
  }
  mesh.faces = job.input(faces, role);
  if (mesh.faces && (mesh.faces->shape().size() != 2 || mesh.faces->shape()[1] < 3 || is_float(mesh.faces->dtype()))) {
    throw InputError("{} is {} {}, but faces are integers, (n, 3) or wider: the rows of each one's vertices",
                     mesh.faces->name(), name_of(mesh.faces->dtype()), to_string(mesh.faces->shape()));
  }
  return mesh;
}

bool MeshInput::has_faces() const { return faces || std::ranges::any_of(files, io::has_faces, &FileRows::path); }

class Mesh::Triangles final : public io::RowSource {
 public:
  Triangles(const Mesh& mesh, DType dtype, const Signs* normals)
      : RowSource(mesh.name_, dtype,
                  {std::ssize(mesh.faces_.triangles),
                   normals ? nearest::signed_triangle_columns : nearest::triangle_columns}),
        mesh_(mesh),
        normals_(normals) {}

 private:
  void read_rows(Range rows, std::byte* destination) const override {
    for (Index row = rows.begin; row < rows.end; ++row) {
      const std::array<Index, 3>& corners = mesh_.faces_.triangles[row];
      for (const Index corner : corners)
        destination = put(destination, dtype(), mesh_.vertices_[corner], mesh_.z_scale_);
      if (!normals_) continue;
      for (const Vector& normal : normals_->normals_of(row)) destination = put(destination, dtype(), normal);
    }
  }

  const Mesh& mesh_;
  const Signs* normals_;
};

/// The triangles' areas are laid end to end and cut into equal parts, and each part gets one point.
class Mesh::Samples final : public io::RowSource {
 public:
  Samples(const Mesh& mesh, DType dtype, Index count, std::uint64_t seed)
      : RowSource(mesh.name_, dtype, {count, mesh.coordinates_}), mesh_(mesh), seed_(seed) {
    double total = 0;
    for (Index triangle = 0; triangle < std::ssize(mesh.faces_.triangles); ++triangle) {
      const auto [a, b, c] = mesh.scaled_corners(triangle);
      const double area = std::sqrt(squared_length(cross(b - a, c - a)));
      ends_.push_back(total += std::isfinite(area) ? area : 0);
    }
    if (!(total > 0 && std::isfinite(total))) throw InputError("{}: its faces have no area to sample", name());
  }

 private:
  void read_rows(Range rows, std::byte* destination) const override {
    const double total = ends_.back();
    for (Index row = rows.begin; row < rows.end; ++row) {
      const double share = (static_cast<double>(row) + generate::draw(seed_, generate::Stream::rows, row).uniform()) /
                           static_cast<double>(row_count());
      const auto found = std::ranges::upper_bound(ends_, std::min(share * total, std::nextafter(total, 0)));
      const auto [a, b, c] = mesh_.faces_.triangles[found - ends_.begin()];
      const generate::Draw place = generate::draw(seed_, generate::Stream::values, row);
      const bool folded = place.uniform() + place.second_uniform() > 1;
      const double u = folded ? 1 - place.uniform() : place.uniform();
      const double v = folded ? 1 - place.second_uniform() : place.second_uniform();
      const std::vector<Vector>& at = mesh_.vertices_;
      destination = put_row(destination, *this, at[a] + ((at[b] - at[a]) * u + (at[c] - at[a]) * v));
    }
  }

  const Mesh& mesh_;
  std::uint64_t seed_;
  std::vector<double> ends_;
};

class Mesh::Corners final : public io::RowSource {
 public:
  Corners(const Mesh& mesh, DType dtype, std::vector<Index> rows)
      : RowSource(mesh.name_, dtype, {std::ssize(rows), mesh.coordinates_}), mesh_(mesh), rows_(std::move(rows)) {}

 private:
  void read_rows(Range rows, std::byte* destination) const override {
    for (Index row = rows.begin; row < rows.end; ++row)
      destination = put_row(destination, *this, mesh_.vertices_[rows_[row]]);
  }

  const Mesh& mesh_;
  std::vector<Index> rows_;
};

Mesh::Mesh(Job& job, const MeshInput& input, double z_scale)
    : name_(input.vertices->name()), coordinates_(coordinates_of(*input.vertices)), z_scale_(z_scale) {
  const io::Source& vertices = *input.vertices;
  vertices_.reserve(vertices.row_count());
  for_each_piece(job, vertices, coordinates_from(vertices, 0), [&](const char* values, Index count) {
    const nearest::Rows<double> rows{values, vertices.dtype(), count, coordinates_};
    for (Index row = 0; row < count; ++row) vertices_.push_back(rows.stored(row));
  });
  faces_ = input.faces ? faces_in_table(job, *input.faces) : faces_in_files(input.files);
  if (input.faces) faces_.check(input.faces->name(), std::ssize(vertices_));
  if (faces_.triangles.empty()) reject_missing_faces(name_);
  cut_concave_faces(faces_, vertices_);
  for (Index i = 0; i < std::ssize(faces_.owners); ++i) faces_are_triangles_ &= faces_.owners[i] == i;
}

std::shared_ptr<const io::Source> Mesh::triangles(DType dtype, const Signs* signs) const {
  return std::make_shared<Triangles>(*this, dtype, signs && signs->rule() != Sign::inside ? signs : nullptr);
}

std::shared_ptr<const io::Source> Mesh::samples(DType dtype, Index count, std::uint64_t seed) const {
  return std::make_shared<Samples>(*this, dtype, count, seed);
}

std::array<Vector, 3> Mesh::scaled_corners(Index triangle) const {
  std::array<Vector, 3> corners{};
  for (int corner = 0; corner < 3; ++corner) {
    corners[corner] = vertices_[faces_.triangles[triangle][corner]];
    corners[corner].z *= z_scale_;
  }
  return corners;
}

std::shared_ptr<const io::Source> Mesh::corners(DType dtype) const {
  std::vector<bool> is_used(vertices_.size());
  for (const auto& [a, b, c] : faces_.triangles) {
    if (vertices_[a].finite() && vertices_[b].finite() && vertices_[c].finite())
      is_used[a] = is_used[b] = is_used[c] = true;
  }
  std::vector<Index> rows;
  for (Index row = 0; row < std::ssize(is_used); ++row) {
    if (is_used[row]) rows.push_back(row);
  }
  return std::make_shared<Corners>(*this, dtype, std::move(rows));
}

const Signs& Mesh::signs(std::optional<Sign> asked, int threads) const {
  if (std::ssize(faces_.triangles) > nearest::most_rows || vertices_.size() >= nearest::nowhere) {
    throw InputError("{}: has too many triangles or vertices for {}", name_, mention_flag("signed"));
  }
  const std::lock_guard lock(mutex_);
  if (!signs_.contains(asked))
    signs_.try_emplace(asked, WeldedMesh(vertices_, faces_.triangles, z_scale_), asked, threads);
  return signs_.at(asked);
}

}  // namespace rankfold::algorithms
