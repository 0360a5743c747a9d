#include "io/output/kept_columns.hpp"

#include <algorithm>
#include <map>

#include "core/error.hpp"
#include "io/columns.hpp"
#include "io/lines/cells.hpp"
#include "io/parquet/parquet.hpp"
#include "io/rows.hpp"
#include "io/text/text.hpp"

namespace rankfold::io {
namespace {

constexpr Index rows_per_look = 64 * kibibyte;

std::vector<std::string> printed_integers(DType dtype, std::span<const std::byte> values) {
  std::vector<std::string> cells;
  visit(dtype, [&]<class T>(T) {
    if constexpr (std::is_integral_v<T>) {
      for (std::size_t at = 0; at < values.size(); at += sizeof(T))
        cells.push_back(std::to_string(load<T>(reinterpret_cast<const char*>(&values[at]))));
    }
  });
  return cells;
}

KeptCells kept_cells_of_array(const Member& member, ReadOptions options) {
  std::map<Index, std::shared_ptr<const Source>> columns;
  for (const Index column : options.kept_columns) {
    options.only_column = column;
    std::unique_ptr<Source> source = open_one(member.path, options);
    // Only named columns have types of their own.
    columns[column] = source->shape().size() > 1 ? columns_of(std::move(source), {column}) : std::move(source);
  }
  return [columns = std::move(columns)](Index column, Range rows) {
    const Source& source = *columns.at(column);
    std::vector<std::byte> values(is_float(source.dtype()) ? 0 : rows.size() * size_of(source.dtype()));
    if (!values.empty()) source.read(rows, values.data());
    return printed_integers(source.dtype(), values);
  };
}

bool is_text(const Member& member, const ReadOptions& options) {
  return !options.raw_dtype && holds_text_table(member.path);
}

}  // namespace

KeptCells kept_cells_of(const Member& member, const ReadOptions& options) {
  if (is_text(member, options)) return kept_cells_of_text(member.path, options);
  if (!options.raw_dtype && is_parquet(File::open_input(member.path)))
    return kept_cells_of_parquet(member.path, options);
  return kept_cells_of_array(member, options);
}

bool keeps_more_than_floats(const Member& member, const ReadOptions& options) {
  if (is_text(member, options)) return member.meaning->keeps_text;
  if (options.kept_columns.empty() || member.row_count() == 0) return false;
  const KeptCells cells_of = kept_cells_of(member, options);
  for (const Index column : options.kept_columns) {
    for (Index row = 0; row < member.row_count(); row += rows_per_look) {
      const Range rows{row, std::min(row + rows_per_look, member.row_count())};
      if (!std::ranges::all_of(cells_of(column, rows), fits_float64)) return true;
    }
  }
  return false;
}

bool are_more_than_floats(DType dtype, std::span<const std::byte> values) {
  return !std::ranges::all_of(printed_integers(dtype, values), fits_float64);
}

void reject_loss_of_kept_cells(const std::string& input) {
  throw InputError(
      "{}: a kept column has cells that are not numbers, or have more digits than float64, which only text can hold; "
      "read it from a file and write to a .csv file, or leave that column out",
      input);
}

}  // namespace rankfold::io
