#include "algorithms/points/meshes/gpu_mesh.hpp"

#include "algorithms/points/clouds.hpp"
#include "io/arrays/memory.hpp"

namespace rankfold::algorithms {
namespace {

/// The rest of the memory is for the tree and the queries.
bool has_room(const Job& job, Index vertices, Index triangles, Index bytes) {
  return job.device().is_gpu() && triangles > 0 && vertices <= nearest::most_rows &&
         triangles <= nearest::most_rows / 3 && bytes <= job.free_memory() / 8;
}

bool has_room_for_tables(const Job& job, Index vertices, Index triangles) {
  return has_room(job, vertices, triangles, (vertices + 4 * triangles) * Index{sizeof(nearest::Vector<double>)});
}

const Gpu& gpu_of(const Job& job) { return static_cast<const Gpu&>(job.device()); }

template <class T>
Resident uploaded(const Job& job, const std::vector<T>& values) {
  Buffer<std::byte> copy(job.device(), std::ssize(values) * Index{sizeof(T)});
  job.device().upload(copy.data(), values.data(), copy.bytes());
  return {copy.data(), std::move(copy)};
}

}  // namespace

std::optional<GpuMesh> GpuMesh::of_tables(Job& job, const MeshInput& input, double z_scale) {
  if constexpr (built_with_cuda) {
    if (job.ranks() > 1 || !input.faces || input.faces->shape()[1] != 3) return {};
    const io::Source &points = *input.vertices, &faces = *input.faces;
    if (points.row_count() == 0 || !has_room_for_tables(job, points.row_count(), faces.row_count())) return {};
    Resident vertices = job.load(points, coordinates_from(points, 0).part({0, points.row_count()}));
    Resident corners = job.load(faces, Rectangle::of({0, faces.size()}));
    const nearest::IndexedMesh view{
        {vertices.data, points.dtype(), points.row_count(), coordinates_of(points), z_scale},
        {corners.data, faces.dtype()},
        faces.row_count()};
    if (has_valid_corners(gpu_of(job), view)) return GpuMesh(job, std::move(vertices), std::move(corners), view);
  }
  return {};
}

std::optional<GpuMesh> GpuMesh::of(const Job& job, const MeshPart& whole, double z_scale) {
  const Index count = std::ssize(whole.vertices), triangles = std::ssize(whole.faces.triangles);
  if (!has_room_for_tables(job, count, triangles)) return {};
  Resident vertices = uploaded(job, whole.vertices), corners = uploaded(job, whole.faces.triangles);
  const nearest::IndexedMesh view{{vertices.data, DType::float64, count, 3, z_scale}, {corners.data}, triangles};
  return GpuMesh(job, std::move(vertices), std::move(corners), view);
}

std::shared_ptr<const io::Source> GpuMesh::triangles(const std::string& name, DType dtype) const {
  struct Table {
    Buffer<std::byte> values;
    io::MemorySource source;
  };
  const Shape shape{view_.triangles, nearest::triangle_columns};
  Buffer<std::byte> values(job_->device(), shape[0] * shape[1] * size_of(dtype));
  if constexpr (built_with_cuda) {
    const auto gather = [&]<class T>(T) {
      gather_triangles(gpu_of(*job_), view_, reinterpret_cast<T*>(values.data()));
    };
    dtype == DType::float32 ? gather(float{}) : gather(double{});
  }
  const io::Memory memory{values.data(), Rectangle::of({0, shape[0] * shape[1]}), &gpu_of(*job_)};
  const std::shared_ptr<Table> table(new Table{std::move(values), {name, dtype, shape, memory}});
  return {table, &table->source};
}

std::optional<nearest::GpuSolids> GpuMesh::closed_solids() const {
  if constexpr (built_with_cuda) {
    const Index vertices = view_.vertices.count;
    if (has_room(*job_, vertices, view_.triangles, nearest::closed_solids_bytes(vertices, view_.triangles) / 2))
      return find_closed_solids(gpu_of(*job_), view_);
  }
  return {};
}

}  // namespace rankfold::algorithms
