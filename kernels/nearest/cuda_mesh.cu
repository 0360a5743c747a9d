#include <algorithm>
#include <bit>

#include "core/gpu/cuda_for_each.cuh"
#include "core/gpu/cuda_warp.cuh"
#include "kernels/nearest/cuda_bvh.hpp"
#include "kernels/nearest/mesh.hpp"
#include "kernels/topk/pairs.hpp"

namespace rankfold::nearest {
namespace {

/// A thread sums so many triangles in a row, which are mostly of one shell.
constexpr Index triangles_per_sum = 32;

struct Findings {
  /// The bits of the largest finite vertex's largest coordinate.
  Index size;
  Index is_irregular;
  Index shells;
};

/// Its sums come in any order, so they are only compared with a wide margin.
struct ShellSums {
  double volume, area;
  /// Of the complement of a vertex's row, so that zeros are a start.
  Place greatest_inverse;
};

/// By open addressing. Each slot has the least of some items with equal keys.
struct HashTable {
  Place* slots;
  Index size;

  HashTable(Index items, Scratch& work) : size(static_cast<Index>(std::bit_ceil<std::size_t>(2 * items))) {
    slots = work.take<Place>(size);
  }

  /// Returns an item that was there with the same key, or `nowhere`. To only look, give `nowhere` as the item.
  template <class IsEqual>
  __device__ Place insert(std::uint64_t hash, Place item, const IsEqual& is_equal) const {
    for (Index slot = mixed(hash) >> 32;; ++slot) {
      Place* held = slots + (slot & (size - 1));
      const Place other = item == nowhere ? *held : atomicCAS(held, nowhere, item);
      if (other != nowhere && !is_equal(other)) continue;
      if (other != nowhere && item < other) atomicMin(held, item);
      return other;
    }
  }

  static __device__ std::uint64_t mixed(std::uint64_t bits) {
    bits = (bits ^ bits >> 32) * 0x9e3779b97f4a7c15;
    return (bits ^ bits >> 32) * 0xbf58476d1ce4e5b9;
  }
};

struct KeptArrays {
  KeptArrays(Index vertex_count, Index count, Scratch& memory)
      : vertices(memory.take<Vector<double>>(vertex_count)),
        triangles(memory.take<Corners>(count)),
        nodes(memory.take<BvhNode>(2 * (count + most_shells(count)))),
        parts(memory.take<Part>(most_shells(count))) {}

  /// The least that is closed has two triangles.
  static Index most_shells(Index triangles) { return triangles / 2 + 1; }

  Vector<double>* vertices;
  Corners* triangles;
  BvhNode* nodes;
  Part* parts;
};

struct WorkArrays {
  WorkArrays(Index vertex_count, Index count, Scratch& memory)
      : findings(memory.take<Findings>(1)),
        table(std::max(vertex_count, 3 * count), memory),
        forest{memory.take<Index>(count)},
        shells(memory.take<Place>(count)),
        sums(memory.take<ShellSums>(KeptArrays::most_shells(count))),
        bvhs(memory.take<Places>(KeptArrays::most_shells(count))),
        boxes(memory.take<Box<float>>(count)) {}

  Findings* findings;
  HashTable table;
  topk::Forest forest;
  /// Each triangle's, or `nowhere` if it is not finite or has equal corners.
  Place* shells;
  ShellSums* sums;
  Places* bvhs;
  Box<float>* boxes;
};

void weld(const Gpu& gpu, const IndexedMesh& mesh, const KeptArrays& kept, const WorkArrays& work) {
  for_each(gpu, mesh.vertices.count, [=] __device__(Index row) {
    const Vector<double> at = mesh.vertices.stored(row);
    kept.vertices[row] = {at.x, at.y, at.z * mesh.vertices.z_scale};
    if (at.finite()) raise_to(&work.findings->size, bits_as<Index>(magnitudes(at).largest()));
  });
  const auto insert = [=] __device__(Index row, Place item) {
    const auto key_of = [&](Index of) {
      return without_noise(mesh.vertices.stored(of), bits_as<double>(work.findings->size));
    };
    const Vector<double> key = key_of(row);
    if (!key.finite()) return static_cast<Place>(row);
    std::uint64_t hash = 0;
    for (const double value : {key.x, key.y, key.z}) hash = HashTable::mixed(hash ^ bits_as<std::uint64_t>(value));
    return work.table.insert(hash, item, [&](Place other) {
      const Vector<double> its = key_of(other);
      return its.x == key.x && its.y == key.y && its.z == key.z;
    });
  };
  gpu.set_bytes(work.table.slots, 0xff, work.table.size * Index{sizeof(Place)});
  for_each(gpu, mesh.vertices.count, [=] __device__(Index row) { insert(row, static_cast<Place>(row)); });
  for_each(gpu, mesh.triangles, [=] __device__(Index triangle) {
    Corners corners;
    for (int i = 0; i < 3; ++i) corners[i] = insert(mesh.corners[3 * triangle + i], nowhere);
    const auto [a, b, c] = kept.triangles[triangle] = corners;
    const bool is_finite = kept.vertices[a].finite() && kept.vertices[b].finite() && kept.vertices[c].finite();
    work.shells[triangle] = is_finite && a != b && b != c && c != a ? 0 : nowhere;
    work.forest.parents[triangle] = triangle;
  });
}

void find_shells(const Gpu& gpu, Index count, const KeptArrays& kept, const WorkArrays& work) {
  gpu.set_bytes(work.table.slots, 0xff, work.table.size * Index{sizeof(Place)});
  for (const bool is_looking : {false, true}) {
    for_each(gpu, 3 * count, [=] __device__(Index corner) {
      if (work.shells[corner / 3] == nowhere) return;
      const auto edge_at = [&](Index start, bool is_reversed) {
        const std::uint64_t from = kept.triangles[start / 3][start % 3],
                            to = kept.triangles[start / 3][(start + 1) % 3];
        return is_reversed ? to << 32 | from : from << 32 | to;
      };
      const std::uint64_t edge = edge_at(corner, is_looking);
      const Place other = work.table.insert(edge, is_looking ? nowhere : static_cast<Place>(corner),
                                            [&](Place start) { return edge_at(start, false) == edge; });
      if ((other == nowhere) == is_looking) work.findings->is_irregular = 1;
      if (is_looking && other < corner) work.forest.join(corner / 3, other / 3);
    });
  }
  for_each(gpu, count, [=] __device__(Index triangle) {
    if (work.shells[triangle] != nowhere && work.forest.root_of(triangle) == triangle)
      work.shells[triangle] = static_cast<Place>(fetch_add(&work.findings->shells, 1));
  });
  for_each(gpu, count, [=] __device__(Index triangle) {
    if (const Index root = work.forest.root_of(triangle); root != triangle) work.shells[triangle] = work.shells[root];
  });
}

std::vector<ShellSums> measure_shells(const Gpu& gpu, Index count, Index shells, const KeptArrays& kept,
                                      const WorkArrays& work) {
  gpu.set_bytes(work.sums, 0, shells * Index{sizeof(ShellSums)});
  for_each(gpu, ceil_div(count, triangles_per_sum), [=] __device__(Index run) {
    ShellSums own{};
    for (Index triangle = run * triangles_per_sum, end = min(triangle + triangles_per_sum, count); triangle < end;
         ++triangle) {
      const Place shell = work.shells[triangle];
      if (shell == nowhere) continue;
      const auto [a, b, c] = kept.triangles[triangle];
      const Vector<double> origin = kept.vertices[kept.triangles[work.forest.root_of(triangle)][0]];
      const Vector<double> normal = cross(kept.vertices[b] - kept.vertices[a], kept.vertices[c] - kept.vertices[a]);
      own = {own.volume + dot(kept.vertices[a] - origin, normal) / 6, own.area + std::sqrt(squared_length(normal)) / 2,
             max(own.greatest_inverse, ~min(a, min(b, c)))};
      if (triangle + 1 < end && work.shells[triangle + 1] == shell) continue;
      atomicAdd(&work.sums[shell].volume, own.volume);
      atomicAdd(&work.sums[shell].area, own.area);
      atomicMax(&work.sums[shell].greatest_inverse, own.greatest_inverse);
      own = {};
    }
  });
  return gpu.fetch(work.sums, shells);
}

/// Otherwise one might be flat, a cavity, or another's copy.
bool are_all_bodies(std::vector<ShellSums> shells) {
  const double turn = std::copysign(1.0, shells.front().volume);
  std::ranges::sort(shells, {}, &ShellSums::greatest_inverse);
  return std::ranges::adjacent_find(shells, {}, &ShellSums::greatest_inverse) == shells.end() &&
         std::ranges::all_of(shells, [&](const ShellSums& shell) {
           return std::isfinite(shell.volume) &&
                  shell.volume * turn > 2 * flat_share * shell.area * std::sqrt(shell.area);
         });
}

Solids build_solids(const Gpu& gpu, Index count, Index shells, const KeptArrays& kept, const WorkArrays& work,
                    BvhBuilder& builder, Vector<double> origin) {
  const auto first_body = static_cast<Place>(2 * count);
  const Solids solids{origin,
                      kept.vertices,
                      kept.triangles,
                      kept.nodes,
                      nullptr,
                      kept.parts,
                      {first_body, static_cast<Place>(first_body + 2 * shells - 1)}};
  for_each(gpu, count, [=] __device__(Index triangle) {
    work.boxes[triangle] = Box<float>::empty();
    for (const Place corner : kept.triangles[triangle])
      work.boxes[triangle].include(solids.narrowed(kept.vertices[corner]));
  });
  builder.build(gpu, {work.boxes, work.shells, count, shells}, kept.nodes, 0, work.bvhs);
  for_each(gpu, shells, [=] __device__(Index shell) {
    kept.parts[shell] = {.faces = work.bvhs[shell]};
    work.boxes[shell] = kept.nodes[work.bvhs[shell].begin].box;
  });
  builder.build(gpu, {work.boxes, nullptr, shells, 1}, kept.nodes, first_body, work.bvhs);
  return solids;
}

Index kept_bytes(Index vertices, Index triangles) {
  Scratch memory;
  const KeptArrays kept(vertices, triangles, memory);
  return memory.used();
}

Index work_bytes(Index vertices, Index triangles) {
  Scratch memory;
  const WorkArrays work(vertices, triangles, memory);
  const BvhBuilder builder(triangles, memory);
  return memory.used();
}

}  // namespace

bool has_valid_corners(const Gpu& gpu, const IndexedMesh& mesh) {
  auto is_invalid = Buffer<int>::zeros(gpu, 1);
  for_each(gpu, 3 * mesh.triangles, [=, flag = is_invalid.data()] __device__(Index corner) {
    if (mesh.corners[corner] < 0 || mesh.corners[corner] >= mesh.vertices.count) *flag = 1;
  });
  return is_invalid.download().front() == 0;
}

template <class T>
void gather_triangles(const Gpu& gpu, const IndexedMesh& mesh, T* rows) {
  for_each(gpu, 3 * mesh.triangles, [=] __device__(Index corner) {
    const Vector<double> at = mesh.vertices.stored(mesh.corners[corner]);
    reinterpret_cast<Vector<T>*>(rows)[corner] = {static_cast<T>(at.x), static_cast<T>(at.y),
                                                  static_cast<T>(at.z) * static_cast<T>(mesh.vertices.z_scale)};
  });
}

template void gather_triangles(const Gpu&, const IndexedMesh&, float*);
template void gather_triangles(const Gpu&, const IndexedMesh&, double*);

Index closed_solids_bytes(Index vertices, Index triangles) {
  return kept_bytes(vertices, triangles) + work_bytes(vertices, triangles);
}

std::optional<GpuSolids> find_closed_solids(const Gpu& gpu, const IndexedMesh& mesh) {
  const Index vertices = mesh.vertices.count, count = mesh.triangles;
  Buffer<std::byte> kept_memory(gpu, kept_bytes(vertices, count)), work_memory(gpu, work_bytes(vertices, count));
  Scratch for_kept(kept_memory), for_work(work_memory);
  const KeptArrays kept(vertices, count, for_kept);
  const WorkArrays work(vertices, count, for_work);
  BvhBuilder builder(count, for_work);
  gpu.set_bytes(work.findings, 0, sizeof(Findings));
  weld(gpu, mesh, kept, work);
  find_shells(gpu, count, kept, work);
  const Findings findings = gpu.fetch(work.findings, 1).front();
  if (findings.is_irregular || findings.shells == 0) return {};
  const std::vector<ShellSums> sums = measure_shells(gpu, count, findings.shells, kept, work);
  if (!are_all_bodies(sums)) return {};
  const Vector<double> origin = gpu.fetch(kept.vertices + ~sums.front().greatest_inverse, 1).front();
  return GpuSolids{std::move(kept_memory), build_solids(gpu, count, findings.shells, kept, work, builder, origin)};
}

}  // namespace rankfold::nearest
