#include "algorithms/points/meshes/meshes.hpp"

#include <algorithm>
#include <ranges>

#include "algorithms/points/clouds.hpp"
#include "io/rows.hpp"
#include "kernels/generate/values.hpp"
#include "kernels/nearest/triangle.hpp"

namespace rankfold::algorithms {
namespace {

using Vector = nearest::Vector<double>;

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

class Mesh::Triangles final : public io::RowSource {
 public:
  Triangles(const Mesh& mesh, DType dtype, const Signs* normals)
      : RowSource(mesh.name_, dtype,
                  {mesh.part().shares.empty() ? std::ssize(mesh.part().faces.triangles) : mesh.part().shares.back().end,
                   normals ? nearest::signed_triangle_columns : nearest::triangle_columns},
                  mesh.part().shares),
        mesh_(mesh),
        normals_(normals) {}

 private:
  void read_rows(Range rows, std::byte* destination) const override {
    for (Index row = rows.begin; row < rows.end; ++row) {
      const std::array<Index, 3>& corners = mesh_.part_->faces.triangles[row - mesh_.first_triangle_];
      for (const Index corner : corners)
        destination = put(destination, dtype(), mesh_.part_->vertices[corner], mesh_.z_scale_);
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
  /// Collective.
  Samples(const Job& job, const Mesh& mesh, DType dtype, Index count, std::uint64_t seed)
      : RowSource(mesh.name_, dtype, {count, mesh.coordinates_}), mesh_(mesh), seed_(seed) {
    for (Index triangle = 0; triangle < std::ssize(mesh.part().faces.triangles); ++triangle) {
      const auto [a, b, c] = mesh.scaled_corners(triangle);
      const double area = std::sqrt(squared_length(cross(b - a, c - a)));
      ends_.push_back(std::isfinite(area) ? area : 0);
    }
    const auto add_up = [&] {
      start_ = total_;
      for (double& end : ends_) end = total_ += end;
    };
    mesh.part().shares.empty() ? add_up() : job.world().relay(std::as_writable_bytes(std::span(&total_, 1)), add_up);
    if (!(total_ > 0 && std::isfinite(total_))) throw InputError("{}: its faces have no area to sample", name());
  }

  /// Those that fall on this rank's triangles.
  Range own_rows() const {
    const auto first_from = [&](double area) {
      return *std::ranges::partition_point(std::views::iota(Index{0}, row_count()),
                                           [&](Index row) { return place_of(row) < area; });
    };
    return ends_.empty() ? Range{} : Range{first_from(start_), first_from(ends_.back())};
  }

  Vector point(Index row) const {
    const auto [a, b, c] = mesh_.part_->faces.triangles[std::ranges::upper_bound(ends_, place_of(row)) - ends_.begin()];
    const generate::Draw place = generate::draw(seed_, generate::Stream::values, row);
    const bool folded = place.uniform() + place.second_uniform() > 1;
    const double u = folded ? 1 - place.uniform() : place.uniform();
    const double v = folded ? 1 - place.second_uniform() : place.second_uniform();
    const std::vector<Vector>& at = mesh_.part_->vertices;
    return at[a] + ((at[b] - at[a]) * u + (at[c] - at[a]) * v);
  }

 private:
  double place_of(Index row) const {
    const double share = (static_cast<double>(row) + generate::draw(seed_, generate::Stream::rows, row).uniform()) /
                         static_cast<double>(row_count());
    return std::min(share * total_, std::nextafter(total_, 0));
  }

  void read_rows(Range rows, std::byte* destination) const override {
    for (Index row = rows.begin; row < rows.end; ++row) destination = put_row(destination, *this, point(row));
  }

  const Mesh& mesh_;
  std::uint64_t seed_;
  double start_ = 0, total_ = 0;
  std::vector<double> ends_;
};

/// Those that this rank holds, or with no shares all.
class Mesh::Points final : public io::RowSource {
 public:
  Points(const Job& job, const Mesh& mesh, DType dtype, std::vector<Vector> own, const std::vector<Range>& shares)
      : RowSource(mesh.name_, dtype, {shares.empty() ? std::ssize(own) : shares.back().end, mesh.coordinates_}, shares),
        first_(shares.empty() ? 0 : shares[job.rank()].begin),
        own_(std::move(own)) {}

 private:
  void read_rows(Range rows, std::byte* destination) const override {
    for (Index row = rows.begin; row < rows.end; ++row) destination = put_row(destination, *this, own_[row - first_]);
  }

  Index first_;
  std::vector<Vector> own_;
};

Mesh::Mesh(Job& job, const MeshInput& input, double z_scale, Holding holding)
    : name_(input.vertices->name()),
      coordinates_(coordinates_of(*input.vertices)),
      z_scale_(z_scale),
      is_lasting_(holding == Holding::lasting),
      on_gpu_(is_lasting_ ? std::nullopt : GpuMesh::of_tables(job, input, z_scale)),
      read_([&job, &input, holding] { return MeshPart(job, input, holding); }) {
  if (on_gpu_) return;
  if (!part().shares.empty()) first_triangle_ = part().shares[job.rank()].begin;
  const std::vector<Index>& owners = part().faces.owners;
  for (Index i = 0; i < std::ssize(owners); ++i) faces_are_triangles_ &= owners[i] == first_triangle_ + i;
  if (!part().shares.empty()) faces_are_triangles_ = !job.anywhere(!faces_are_triangles_);
}

const MeshPart& Mesh::part() const {
  if (!part_) {
    part_ = read_();
    cut_concave_faces(part_->faces, part_->vertices);
  }
  return *part_;
}

std::vector<Index> Mesh::owners(const Job& job) const {
  return part().shares.empty() ? part().faces.owners : job.team().join(part().faces.owners);
}

std::shared_ptr<const io::Source> Mesh::triangles(DType dtype, const Signs* signs) const {
  const Signs* normals = signs && signs->rule() != Sign::inside ? signs : nullptr;
  if (on_gpu_ && !normals) return on_gpu_->triangles(name_, dtype);
  return std::make_shared<Triangles>(*this, dtype, normals);
}

std::shared_ptr<const io::Source> Mesh::samples(const Job& job, DType dtype, Index count, std::uint64_t seed) const {
  auto samples = std::make_shared<Samples>(job, *this, dtype, count, seed);
  if (part().shares.empty()) return samples;
  // One rank may hold most of the area.
  const Range own = samples->own_rows();
  const std::vector<Range> shares = balanced_parts(count, job.ranks());
  std::vector<std::vector<Vector>> lists(job.ranks());
  for (int rank = 0; rank < job.ranks(); ++rank) {
    const Range rows = own.within(shares[rank]);
    for (Index row = rows.begin; row < rows.end; ++row) lists[rank].push_back(samples->point(row));
  }
  return std::make_shared<Points>(job, *this, dtype, job.world().all_to_all(lists), shares);
}

std::array<Vector, 3> Mesh::scaled_corners(Index triangle) const {
  std::array<Vector, 3> corners{};
  for (int corner = 0; corner < 3; ++corner) {
    corners[corner] = part().vertices[part().faces.triangles[triangle][corner]];
    corners[corner].z *= z_scale_;
  }
  return corners;
}

std::shared_ptr<const io::Source> Mesh::corners(const Job& job, DType dtype) const {
  const std::vector<Vector>& vertices = part().vertices;
  std::vector<bool> is_used(vertices.size());
  for (const auto& [a, b, c] : part().faces.triangles) {
    if (vertices[a].finite() && vertices[b].finite() && vertices[c].finite())
      is_used[a] = is_used[b] = is_used[c] = true;
  }
  std::vector<Vector> used;
  for (std::size_t row = 0; row < vertices.size(); ++row) {
    if (is_used[row]) used.push_back(vertices[row]);
  }
  const std::vector<Range> shares = part().shares.empty() ? part().shares : job.shares_of_lengths(std::ssize(used));
  return std::make_shared<Points>(job, *this, dtype, std::move(used), shares);
}

const Signs& Mesh::signs(const Job& job, std::optional<Sign> asked) const {
  if (!is_lasting_ && asked != Sign::side) {
    const std::optional<GpuMesh> copy = on_gpu_ ? std::nullopt : GpuMesh::of(job, part(), z_scale_);
    if (const std::optional<GpuMesh>& there = on_gpu_ ? on_gpu_ : copy) {
      if (auto solids = there->closed_solids()) return signs_.try_emplace(asked, std::move(*solids)).first->second;
    }
  }
  if (std::ssize(part().faces.triangles) > nearest::most_rows || part().vertices.size() >= nearest::nowhere) {
    throw InputError("{}: has too many triangles or vertices for {}", name_, mention_flag("signed"));
  }
  const std::lock_guard lock(mutex_);
  if (!signs_.contains(asked))
    signs_.try_emplace(asked, WeldedMesh(part().vertices, part().faces.triangles, z_scale_), asked,
                       job.device().threads());
  return signs_.at(asked);
}

}  // namespace rankfold::algorithms
