#include "algorithms/meshes.hpp"

#include <algorithm>
#include <numeric>

#include "algorithms/clouds.hpp"
#include "io/rows.hpp"
#include "kernels/generate/values.hpp"
#include "kernels/nearest/triangle.hpp"

namespace rankfold::algorithms {
namespace {

using Vector = nearest::Vector<double>;

constexpr Index gathered_bytes = 4 * mebibyte;
// CAD programs write one corner as 0 for one face and as 1e-16 for the next. This is a share of the largest coordinate.
constexpr double noise_about_zero = 0x1p-44;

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

io::Faces faces_in_files(const std::vector<FileRows>& files) {
  io::Faces all;
  for (const FileRows& file : files) {
    const io::Faces faces = io::read_faces(file.path);
    if (faces.count == 0 && !file.rows.empty()) throw InputError("{}: has no faces, so it is no mesh", file.path);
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

/// Between unit vectors. It uses no maths library, whose last bit could differ between hosts.
double angle_between(const Vector& u, const Vector& v) {
  // The tangent of an eighth of it is under 0.42, where the series soon ends.
  double tangent = std::sqrt(squared_length(u - v)) / (2 + std::sqrt(squared_length(u + v)));
  tangent /= 1 + std::sqrt(1 + tangent * tangent);
  double series = 0;
  for (int power = 39; power >= 1; power -= 2) series = 1.0 / power - tangent * tangent * series;
  return 8 * tangent * series;
}

/// One triangle's use of an edge.
struct EdgeUse {
  Index low, high;
  Index place;  ///< among the triangles' edges
  bool ascends;

  bool operator<(const EdgeUse& other) const {
    return std::tie(low, high, place) < std::tie(other.low, other.high, other.place);
  }
};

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

bool MeshInput::has_faces() const { return faces || (!files.empty() && io::has_faces(files.front().path)); }

class Mesh::Triangles final : public io::RowSource {
 public:
  Triangles(const Mesh& mesh, DType dtype, const Normals* normals)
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
      for (const Index corner : corners) destination = put(destination, dtype(), normals_->at_vertices[corner]);
      for (Index edge = 0; edge < 3; ++edge)
        destination = put(destination, dtype(), normals_->at_edges[3 * row + edge]);
    }
  }

  const Mesh& mesh_;
  const Normals* normals_;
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
      std::array<std::byte, sizeof(Vector)> point{};
      put(point.data(), dtype(), at[a] + ((at[b] - at[a]) * u + (at[c] - at[a]) * v));
      destination = std::copy_n(point.begin(), row_bytes(), destination);
    }
  }

  const Mesh& mesh_;
  std::uint64_t seed_;
  std::vector<double> ends_;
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
  if (faces_.triangles.empty()) throw InputError("{}: has no faces, so it is no mesh", name_);
  for (Index i = 0; i < std::ssize(faces_.owners); ++i) faces_are_triangles_ &= faces_.owners[i] == i;
}

std::shared_ptr<const io::Source> Mesh::triangles(DType dtype, bool with_normals) const {
  return std::make_shared<Triangles>(*this, dtype, with_normals ? &normals() : nullptr);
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

std::vector<Index> Mesh::merged_vertices() const {
  double size = 0;
  for (const Vector& at : vertices_) size = at.finite() ? std::max(size, magnitudes(at).largest()) : size;
  const auto cleaned = [&](double value) { return std::abs(value) < noise_about_zero * size ? 0 : value; };
  std::vector<std::pair<std::array<double, 3>, Index>> sorted;
  for (Index row = 0; row < std::ssize(vertices_); ++row) {
    const Vector& at = vertices_[row];
    if (at.finite()) sorted.push_back({{cleaned(at.x), cleaned(at.y), cleaned(at.z)}, row});
  }
  std::ranges::sort(sorted);
  std::vector<Index> merged(vertices_.size());
  std::iota(merged.begin(), merged.end(), 0);
  for (std::size_t i = 1; i < sorted.size(); ++i) {
    if (sorted[i].first == sorted[i - 1].first) merged[sorted[i].second] = merged[sorted[i - 1].second];
  }
  return merged;
}

/// Baerentzen and Aanaes: at a corner each face's normal counts by its angle there, and at an edge they count alike.
void Mesh::find_normals() const {
  const std::vector<Index> merged = merged_vertices();
  const Index count = std::ssize(faces_.triangles);
  std::vector<Vector> at_faces(count);
  std::vector<EdgeUse> uses;
  normals_.at_vertices.resize(vertices_.size());
  normals_.at_edges.resize(3 * count);
  std::optional<Vector> origin;
  double volume = 0;
  for (Index triangle = 0; triangle < count; ++triangle) {
    const std::array<Vector, 3> at = scaled_corners(triangle);
    if (!at[0].finite() || !at[1].finite() || !at[2].finite()) continue;
    std::array<nearest::Point<double>, 3> turned{{{at[0]}, {at[1]}, {at[2]}}};
    const Vector normal = at_faces[triangle] = nearest::frame_of(turned.data()).normal;
    if (!origin) origin = at[0];
    volume += dot(at[0] - *origin, cross(at[1] - *origin, at[2] - *origin));
    for (int corner = 0; corner < 3; ++corner) {
      const int next = (corner + 1) % 3, last = (corner + 2) % 3;
      const Index from = merged[faces_.triangles[triangle][corner]], to = merged[faces_.triangles[triangle][next]];
      if (from != to) uses.push_back({std::min(from, to), std::max(from, to), 3 * triangle + corner, from < to});
      if (squared_length(normal) == 0) continue;
      const double angle = angle_between(normalised(at[next] - at[corner]), normalised(at[last] - at[corner]));
      normals_.at_vertices[from] = normals_.at_vertices[from] + normal * angle;
    }
  }
  for (std::size_t row = 0; row < merged.size(); ++row) normals_.at_vertices[row] = normals_.at_vertices[merged[row]];

  std::sort(uses.begin(), uses.end());
  Index odd_edges = 0;
  for (auto first = uses.begin(), last = first; first != uses.end(); first = last) {
    Vector sum{};
    Index balance = 0;
    for (; last != uses.end() && last->low == first->low && last->high == first->high; ++last) {
      sum = sum + at_faces[last->place / 3];
      balance += last->ascends ? 1 : -1;
    }
    for (auto use = first; use != last; ++use) normals_.at_edges[use->place] = sum;
    odd_edges += balance != 0;
  }
  if (odd_edges > 0) {
    normals_.doubt = fmt::format("is not closed, or its faces do not all turn one way, at {} edges", odd_edges);
  } else if (volume < 0) {
    normals_.doubt = "is inside out";
  }
}

const Mesh::Normals& Mesh::normals() const {
  std::call_once(has_normals_, [&] { find_normals(); });
  return normals_;
}

}  // namespace rankfold::algorithms
