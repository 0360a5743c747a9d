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
    : rank_(job.rank()),
      ranks_(job.ranks()),
      options_(std::move(options)),
      meaning_(input.vertices->meaning()),
      shares_(input.vertices->shares()),
      gpu_(ordinal_of(job.device())) {
  const io::Source& source = *input.vertices;
  options_.faces = {};  // the caller's array need not last
  const bool keeps_all = ranks_ == 1 || is_surface;
  const std::vector<Range> shares = shares_.empty() ? balanced_parts(source.row_count(), ranks_) : shares_;
  const Range rows = keeps_all ? Range{0, source.row_count()} : shares[rank_];
  if (keeps_all) require_within_a_tree(source, 1, "measure to the points themselves");

  const Index columns = coordinates_of(source), bytes = rows.size() * columns * size_of(source.dtype());
  const Rectangle coordinates = coordinates_from(source, 0).part(rows);
  job.require_memory(2 * bytes, "a copy of " + source.name());
  values_ = job.device().allocate_lasting(bytes);
  job.device().copy(values_.get(), (keeps_all ? job.gather(source, coordinates) : job.load(source, coordinates)).data,
                    bytes);
  points_ = {values_.get(), source.dtype(), {rows.size(), columns}, gpu_ ? Place::gpu : Place::host};

  const DType dtype = working_type(source, source);
  std::shared_ptr<const io::Source> opened = std::make_shared<io::MemorySource>(
      source.name(), source.dtype(), Shape{source.row_count(), columns},
      io::Memory{values_.get(), by_rows(columns).part(rows), gpu_ ? static_cast<const Gpu*>(&job.device()) : nullptr},
      keeps_all ? std::vector<Range>() : shares);
  if (is_surface) {
    mesh_ = std::make_shared<Mesh>(job, input, options_.z_scale.value_or(1), Holding::lasting);
    opened = mesh_->triangles(dtype);
  }
  dtype == DType::float32 ? build_first<float>(job, *opened) : build_first<double>(job, *opened);
}

template <class T>
void KeptCloud::build_first(Job& job, const io::Source& opened) const {
  const Cloud<T> cloud{opened, layout_of<T>(opened, mesh_ != nullptr, options_.z_scale.value_or(1))};
  require_usable(opened, shards(job, cloud)->has_usable_rows(0));
}

void KeptCloud::require_same_ranks(const Job& job) const {
  if (ranks_ == 1 || (job.ranks() == ranks_ && job.rank() == rank_)) return;
  throw InputError("the tree was built as rank {} of {}, and this job is rank {} of {}; give it the same communicator",
                   rank_, ranks_, job.rank(), job.ranks());
}

template <class T>
std::shared_ptr<const Shards<T>> KeptCloud::shards(Job& job, const Cloud<T>& opened, const Signs* signs) const {
  const tree::Period<T>& period = opened.layout.period;
  if (period.wraps()) {
    Cloud<T> open = opened;
    open.layout.period = {};
    std::shared_ptr<const Shards<T>> as_given = shards(job, open);
    if (period.leaves_alone(as_given->of_clouds.front().extent(job.device()))) return as_given;
  }
  const std::tuple key(ordinal_of(job.device()), dtype_of<T>, signs ? signs->rule() : Sign::inside,
                       std::array<double, 3>{period.sides.x, period.sides.y, period.sides.z});
  const std::lock_guard lock(mutex_);
  if (!trees_.contains(key)) {
    trees_[key] =
        std::make_shared<Shards<T>>(ranks_ == 1 ? replicate<T>(job, {&opened}, Lifetime::lasting)
                                                : *distribute<T>(job, {&opened}, nullptr, {}, Lifetime::lasting));
  }
  return std::static_pointer_cast<const Shards<T>>(trees_.at(key));
}

template std::shared_ptr<const Shards<float>> KeptCloud::shards(Job&, const Cloud<float>&, const Signs*) const;
template std::shared_ptr<const Shards<double>> KeptCloud::shards(Job&, const Cloud<double>&, const Signs*) const;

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
