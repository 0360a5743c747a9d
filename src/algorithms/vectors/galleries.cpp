#include "algorithms/vectors/galleries.hpp"

#include "algorithms/points/kept.hpp"

namespace rankfold::algorithms {

std::shared_ptr<const io::Source> open_gallery(Job& job, const Input& input) {
  auto source = job.operand(input, "gallery", {.vectors = true});
  if (source->shape().size() != 2) {
    throw InputError("{}: the shape is {}, but a gallery is (items, dims)", source->name(), to_string(source->shape()));
  }
  if (source->size() == 0) throw InputError("{}: the gallery is empty", source->name());
  return source;
}

Metric metric_for(std::optional<Metric> asked, const io::Source& gallery) {
  if (asked) return *asked;
  const io::AttributeMap attributes = gallery.description().file_attributes;
  const auto named = attributes.find("distance");
  if (named == attributes.end() || named->second.text() == "angular") return Metric::cosine;
  if (named->second.text() == "euclidean") return Metric::l2;
  throw InputError(
      "{}: its file says that the distance is '{}', which is not 'angular' or 'euclidean'; choose one with {}",
      gallery.name(), named->second.text(), mention("metric"));
}

search::Measure measure_of(Metric metric, bool as_distance) {
  using search::Measure;
  if (metric == Metric::cosine) return as_distance ? Measure::cosine_distance : Measure::cosine;
  if (metric != Metric::ip) return metric == Metric::l2 ? Measure::l2 : Measure::l2sq;
  if (as_distance)
    throw InputError("{}: an inner product has no distance; leave it out, or choose another metric",
                     mention_flag("as-distance"));
  return Measure::ip;
}

KeptGallery::KeptGallery(Job& job, const io::Source& source, Metric metric)
    : metric_(metric), ranks_(job.ranks()), gpu_(ordinal_of(job.device())) {
  const Index dims = source.shape()[1];
  const Index row_bytes = dims * size_of(source.dtype());
  const Rectangle held =
      source.is_distributed() ? source.memory()->held : by_rows(dims).part(job.share(source.row_count()));
  const Range own{held.first / dims, (held.first + held.size()) / dims};
  const Index codes_row_bytes = round_up(dims * (gpu_ ? 1 : 2), topk::QuantisedCodes::byte_multiple);
  job.require_memory(own.size() * (row_bytes + codes_row_bytes), "a copy of " + source.name());
  values_ = job.device().allocate_lasting(own.size() * row_bytes);
  rows_ = {values_.get(), source.dtype(), {own.size(), dims}, gpu_ ? Place::gpu : Place::host};
  job.run({.name = "copying",
           .rows = source.row_count(),
           .inputs = {{&source, by_rows(dims)}},
           .compute = [&](const Tile& tile) {
             job.device().copy(values_.get() + (tile.rows.begin - own.begin) * row_bytes, tile.input(0),
                               tile.rows.size() * row_bytes);
           }});
  if (own.empty() || own.size() > search::most_tile_rows) return;
  codes_ = dispatch(job.device(), [&](const auto& on) {
    return search::keep_codes(on, measure_of(metric, false), dims, {own, values_.get(), source.dtype(), source.name()});
  });
}

void KeptGallery::require_usable(const Job& job, const io::Source& opened, std::optional<Metric> asked) const {
  if (ranks_ > 1 && job.ranks() != ranks_) {
    throw InputError("the gallery's rows are on {} ranks, and this job has {}; give it the same communicator", ranks_,
                     job.ranks());
  }
  if (asked && asked != metric_) {
    throw InputError("the gallery was built for {}; leave out {}, or build another", name_of(metric_),
                     mention("metric", name_of(*asked)));
  }
  require_same_gpu("gallery", gpu_, opened);
}

const search::KeptCodes* KeptGallery::codes_of(const search::Vectors& tile) const {
  return tile.values == values_.get() && tile.rows.size() == codes_.rows ? &codes_ : nullptr;
}

Gallery gallery(Job& job, const Input& rows, const GalleryOptions& options) {
  const auto source = open_gallery(job, rows);
  auto kept = std::make_shared<const KeptGallery>(job, *source, metric_for(options.metric, *source));
  return {kept, kept->rows(), job.ranks() == 1};
}

}  // namespace rankfold::algorithms
