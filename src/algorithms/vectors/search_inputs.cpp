#include "algorithms/vectors/search_inputs.hpp"

#include "io/arrays/memory.hpp"
#include "pipeline/distributed/held_arrays.hpp"

namespace rankfold::algorithms {
namespace {

Index count_probes(const io::Source& gallery, const io::Source& probes) {
  const Shape& shape = probes.shape();
  const Index dims = gallery.shape()[1];
  if (shape == Shape{dims}) return 1;
  if (shape == Shape{0} || shape == Shape{0, 0}) return 0;
  if (shape.size() == 2 && shape[1] == dims) return shape[0];
  io::reject_shapes("the probes must be (items, dims) or (dims), with the gallery's dims", gallery, probes);
}

void take_labels(Job& job, SearchSide& side, const RowValues& labels, bool are_sorted, RowValues::Codes& codes) {
  labels.check(*side.vectors, side.rows, "label");
  side.labels = labels.source();
  if (!labels) return;
  const bool would_be_read_again = are_sorted && job.anywhere(!lies_on(job.device(), *side.labels));
  if (!would_be_read_again && !is_float(side.labels->dtype())) return;
  side.held_labels = std::make_shared<std::vector<Index>>(labels.integers(job, codes));
  const io::Memory memory{reinterpret_cast<std::byte*>(side.held_labels->data()), Rectangle::of({0, side.rows})};
  side.labels = std::make_shared<io::MemorySource>(side.labels->name(), DType::int64, Shape{side.rows}, memory);
}

void leave_out(SearchSide& side, const std::vector<bool>& rows) {
  if (std::ranges::count(rows, true) == 0) return;
  RowSet& included = side.included ? *side.included : side.included.emplace(side.rows);
  for (Index row = 0; row < side.rows; ++row) {
    if (rows[row]) included.erase(row);
  }
}

}  // namespace

std::vector<PassInput> SearchSide::inputs(Index dims) const {
  std::vector<PassInput> all{{vectors.get(), by_rows(dims)}};
  if (labels) all.push_back({labels.get(), by_rows(1)});
  return all;
}

search::Vectors SearchSide::vectors_in(const Tile& tile, Index first_row) const {
  search::Vectors some{
      {first_row + tile.rows.begin, first_row + tile.rows.end}, tile.input(0), vectors->dtype(), vectors->name()};
  if (labels) some.labels = {tile.input(1), labels->dtype(), some.rows.begin};
  return some;
}

SearchInputs::SearchInputs(Job& job, const Input& gallery_input, const Input& probes_input,
                           const SearchOptions& options)
    : gallery{open_gallery(job, gallery_input)}, dims(gallery.vectors->shape()[1]), meets_itself(!probes_input) {
  gallery.rows = gallery.vectors->row_count();
  if (!meets_itself) {
    probes.vectors = job.operand(probes_input, "probes",
                                 {.vectors = true, .like = std::make_shared<io::Meaning>(gallery.vectors->meaning())});
    probes.rows = count_probes(*gallery.vectors, *probes.vectors);
  }
  const RowValues labels(job, options.labels, "labels", gallery.rows);
  const RowValues probe_labels(job, options.probe_labels, "probe_labels", probes.rows);
  const RowValues mask(job, options.mask, "mask", gallery.rows, true);
  gallery.ids = open_ids(job, options.ids, "ids", gallery_input, gallery.rows);
  probes.ids = open_ids(job, options.probe_ids, "probe_ids", probes_input, probes.rows);

  RowValues::Codes codes;
  take_labels(job, gallery, labels, options.same_label, codes);
  load_ids(job, gallery.ids, *gallery.vectors, gallery.rows);
  if (meets_itself) {
    probes = gallery;
  } else {
    take_labels(job, probes, probe_labels, options.same_label, codes);
    load_ids(job, probes.ids, *probes.vectors, probes.rows);
  }
  if (probe_labels && probes.rows > 0 && labels.is_text() != probe_labels.is_text()) {
    throw InputError("of {} and {}, one holds text and the other integers, so no labels could be equal",
                     labels.source()->name(), probe_labels.source()->name());
  }
  if (!mask) return;
  mask.check(*gallery.vectors, gallery.rows, "mask value");
  std::vector<bool> is_false = mask.booleans(job);
  is_false.flip();
  leave_out(gallery, is_false);
  // Either row of a pair is then the gallery's.
  if (meets_itself && !options.top) leave_out(probes, is_false);
}

void SearchInputs::leave_out_nulls(Job& job, bool skips_nan) {
  for (SearchSide* side : {&gallery, &probes}) {
    if ((side == &probes && meets_itself) || !may_have_nulls(*side->vectors, skips_nan)) continue;
    const std::vector<bool> is_null = find_nulls(job, *side->vectors, side->rows, dims);
    leave_out(*side, is_null);
    if (meets_itself) leave_out(probes, is_null);
  }
}

}  // namespace rankfold::algorithms
