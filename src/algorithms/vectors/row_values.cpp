#include "algorithms/vectors/row_values.hpp"

#include <boost/algorithm/string/replace.hpp>

#include "algorithms/distributor.hpp"
#include "algorithms/labels.hpp"
#include "io/lines/cells.hpp"
#include "io/output/kept_columns.hpp"
#include "io/rows.hpp"
#include "kernels/search/common.hpp"
#include "kernels/search/rows.hpp"

namespace rankfold::algorithms {
namespace {

constexpr Index rows_at_once = Index{1} << 16;

/// As opposed to floats.
bool holds_text(const io::Source& source) {
  if (!is_float(source.dtype()) || !source.files()) return false;
  const io::SourceFiles& files = *source.files();
  return std::ranges::any_of(files.members, [&](const io::Member& member) {
    if (member.row_count() == 0 || member.meaning->keeps_text) return member.meaning->keeps_text;
    return !io::holds_text_table(member.path) && !io::kept_cells_of(member, files.options)(0, {0, 1}).empty();
  });
}

}  // namespace

RowValues::RowValues(Job& job, const Input& input, const std::string& role, Index rows, bool takes_booleans)
    : source_(job.input(input, role, {.kept_columns = {0}, .booleans = takes_booleans, .values_for_rows = rows})),
      is_text_(source_ && holds_text(*source_)) {}

void RowValues::check(const io::Source& vectors, Index rows, const char* what) const {
  if (!source_ || (rows == 0 && source_->size() == 0)) return;
  if (source_->shape() != Shape{rows} && source_->shape() != Shape{rows, 1})
    io::reject_shapes(fmt::format("there must be one {} for each row", what), vectors, *source_);
}

void RowValues::for_each_text(const std::function<void(std::string&&)>& take) const {
  for (const io::Member& member : source_->files()->members) {
    if (member.row_count() == 0) continue;
    const io::KeptCells cells_of = io::kept_cells_of(member, source_->files()->options);
    for (Index first = 0; first < member.row_count(); first += rows_at_once) {
      const Range rows{first, std::min(first + rows_at_once, member.row_count())};
      const std::vector<std::string> cells = cells_of(0, rows);
      if (std::ssize(cells) != rows.size()) throw InputError("{}: holds floats, where others hold text", member.path);
      for (const std::string& cell : cells) take(boost::replace_all_copy(cell, "\"\"", "\""));
    }
    member.require_unchanged();
  }
}

std::vector<Index> RowValues::integers(Job& job, Codes& codes) const {
  std::vector<Index> values;
  values.reserve(source_->size());
  if (is_text() && source_->size() > 0) {
    for_each_text(
        [&](std::string&& text) { values.push_back(codes.try_emplace(std::move(text), codes.size()).first->second); });
    return values;
  }
  const Index step = job.world().least(std::clamp<Index>(job.free_memory() / 32, 256, rows_at_once * job.ranks()));
  for (Index first = 0; first < source_->size(); first += step) {
    const Range rows{first, std::min(first + step, source_->size())};
    const Resident stored = job.gather(*source_, Rectangle::of(rows));
    std::ranges::copy(fetch_labels(job.device(), stored.data, rows.size(), *source_), std::back_inserter(values));
  }
  return values;
}

std::vector<bool> RowValues::booleans(Job& job) const {
  Codes codes{{"0", 0}, {"1", 1}, {"false", 2}, {"true", 3}, {"False", 4}, {"True", 5}, {"FALSE", 6}, {"TRUE", 7}};
  const Index known = is_text() ? std::ssize(codes) : 2;
  std::vector<bool> values;
  for (const Index value : integers(job, codes)) {
    if (value < 0 || value >= known)
      throw InputError("{}: row {} is not true or false, 1 or 0, as a mask's must be", source_->name(), values.size());
    values.push_back(value % 2 == 1);
  }
  return values;
}

bool may_have_nulls(const io::Source& vectors, bool skips_nan) {
  const auto has_nulls = [](const io::Member& member) { return member.meaning->has_nulls; };
  return is_float(vectors.dtype()) &&
         (skips_nan || (vectors.files() && std::ranges::any_of(vectors.files()->members, has_nulls)));
}

std::vector<bool> find_nulls(Job& job, const io::Source& vectors, Index rows, Index dims) {
  constexpr Index word_rows = 62;
  const Device& device = job.device();
  auto words = Buffer<Index>::zeros(device, ceil_div(rows, word_rows));
  const auto compute = [&](const Tile& tile) {
    Buffer<search::RowKind> found(device, tile.rows.size());
    take_steps(job, found.size(),
               search::ClassifyRows{{tile.input(0), vectors.dtype(), found.size(), dims}, found.data()});
    Index* first = words.data() + tile.rows.begin / word_rows;
    std::vector<Index> own = device.fetch(first, words.data() + ceil_div(tile.rows.end, word_rows) - first);
    Index row = tile.rows.begin;
    for (const search::RowKind kind : found.download()) {
      if (kind == search::RowKind::faulty) search::reject_values({.name = vectors.name()}, row);
      own[row / word_rows - tile.rows.begin / word_rows] |= Index{kind == search::RowKind::null} << row % word_rows;
      ++row;
    }
    device.upload(first, own.data(), std::ssize(own) * Index{sizeof(Index)});
  };
  job.run({.name = "finding nulls",
           .rows = rows,
           .inputs = {{&vectors, by_rows(dims)}},
           .folds = {{words, comm::Reduction::sum}},
           .compute = compute,
           .work_per_row = 0});
  const std::vector<Index> all = words.download();
  std::vector<bool> is_null(rows);
  for (Index row = 0; row < rows; ++row) is_null[row] = (all[row / word_rows] >> row % word_rows & 1) != 0;
  if (const Index count = std::ranges::count(is_null, true); count > 0) {
    job.notice(fmt::format("{}: {} of its vectors {} null, and passed over; the first is row {}", vectors.name(), count,
                           count == 1 ? "is" : "are", std::ranges::find(is_null, true) - is_null.begin()));
  }
  return is_null;
}

}  // namespace rankfold::algorithms
