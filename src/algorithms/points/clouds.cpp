#include "algorithms/points/clouds.hpp"

#include "algorithms/points/kept.hpp"
#include "core/error.hpp"
#include "io/arrays/memory.hpp"

namespace rankfold::algorithms {

int coordinates_of(const io::Source& points) { return points.shape()[1] == 2 ? 2 : 3; }

Slicing coordinates_from(const io::Source& points, Index first_row) {
  const Index columns = coordinates_of(points), width = points.shape()[1];
  const auto part = [=](Range rows) {
    return Rectangle{(first_row + rows.begin) * width, rows.size(), columns, width};
  };
  return {.elements_per_row = columns, .part = part, .along_rows = true};
}

DType working_type(const io::Source& first, const io::Source& second) {
  return tree::fits_float(first.dtype()) && tree::fits_float(second.dtype()) ? DType::float32 : DType::float64;
}

void require_usable(const io::Source& reference, Index usable_points) {
  if (usable_points > 0) return;
  throw InputError("{} has no usable point to measure to: it is empty, or none is finite and of a chosen class",
                   reference.name());
}

void require_within_a_tree(const io::Source& reference, int corners, const std::string& remedy) {
  if (reference.row_count() <= nearest::most_rows / corners) return;
  throw InputError("a tree takes at most {} {}, and {} has {}; {}", nearest::most_rows / corners,
                   corners == 1 ? "points" : "triangles", reference.name(), reference.row_count(), remedy);
}

KeptCloud::KeptCloud(Job& job, const MeshInput& input, TreeOptions options, bool is_surface)
    : options_(std::move(options)),
      meaning_(input.vertices->meaning()),
      shares_(input.vertices->shares()),
      gpu_(ordinal_of(job.device())) {
  const io::Source& source = *input.vertices;
  const Index rows = source.row_count();
  options_.faces = {};  // the caller's array need not last
  require_within_a_tree(source, 1, "measure to the points themselves");
  const Rectangle coordinates = coordinates_from(source, 0).part({0, rows});
  const Index bytes = coordinates.size() * size_of(source.dtype());
  job.require_memory(2 * bytes, "a copy of " + source.name());
  values_ = job.device().allocate_lasting(bytes);
  job.device().copy(values_.get(), job.gather(source, coordinates).data, bytes);
  points_ = {values_.get(), source.dtype(), {rows, coordinates.columns}, gpu_ ? Place::gpu : Place::host};

  const DType dtype = working_type(source, source);
  std::shared_ptr<const io::Source> opened =
      std::make_shared<io::MemorySource>(source.name(), source.dtype(), points_.shape,
                                         io::Memory{values_.get(), Rectangle::of({0, coordinates.size()}),
                                                    gpu_ ? static_cast<const Gpu*>(&job.device()) : nullptr});
  if (is_surface) {
    mesh_ = std::make_shared<Mesh>(job, input, options_.z_scale.value_or(1));
    opened = mesh_->triangles(dtype);
  }
  require_usable(source, dtype == DType::float32 ? target<float>(job, *opened).tree.count
                                                 : target<double>(job, *opened).tree.count);
}

template <class T>
nearest::Target<T> KeptCloud::target(Job& job, const io::Source& opened, const Signs* signs) const {
  const bool of_triangles = mesh_ != nullptr;
  nearest::Rows<T> rows = layout_of<T>(opened, of_triangles, options_.z_scale.value_or(1));
  const std::tuple key(ordinal_of(job.device()), dtype_of<T>, signs ? signs->rule() : Sign::inside);
  const std::lock_guard lock(mutex_);
  if (trees_.contains(key)) return std::get<nearest::Target<T>>(trees_.at(key).target);

  rows.count = opened.row_count();
  require_within_a_tree(opened, rows.corners, "measure to it without one");
  return dispatch(job.device(), [&](const auto& on) {
    const nearest::Footprint footprint = nearest::target_footprint<T>(on, rows.count, rows.corners);
    const Rectangle all = Rectangle::of({0, opened.size()});
    const Index row_bytes = of_triangles ? opened.size() * Index{sizeof(T)} : 0;
    job.require_memory(footprint.kept + footprint.work + row_bytes, "the tree");
    Built built{on.allocate_lasting(footprint.kept), on.allocate_lasting(row_bytes)};
    // The points are in memory, so gathering them meets no other rank.
    const Resident points = of_triangles ? Resident{} : job.gather(opened, all);
    if (of_triangles) job.read(opened, all, built.rows.get());
    rows.values = of_triangles ? built.rows.get() : points.data;
    Buffer<std::byte> work(on, footprint.work);
    const nearest::Target<T> made =
        nearest::build_target(on, rows, Scratch(built.memory.get(), footprint.kept), Scratch(work));
    on.synchronize();  // other streams will read it
    if (!made.signed_rows) built.rows.reset();
    built.target = made;
    trees_.emplace(key, std::move(built));
    return made;
  });
}

template nearest::Target<float> KeptCloud::target(Job&, const io::Source&, const Signs*) const;
template nearest::Target<double> KeptCloud::target(Job&, const io::Source&, const Signs*) const;

nearest::Solids KeptCloud::solids(Job& job, const SolidParts& parts) const {
  const std::pair key(ordinal_of(job.device()), &parts);
  const std::lock_guard lock(mutex_);
  if (!solids_.contains(key)) {
    const std::shared_ptr<std::byte> memory = job.device().allocate_lasting(parts.bytes());
    solids_.try_emplace(key, memory, parts.upload(job.device(), Scratch(memory.get(), parts.bytes())));
  }
  return solids_.at(key).second;
}

}  // namespace rankfold::algorithms
