#include "io/parquet/parquet.hpp"

#include <boost/algorithm/string/replace.hpp>

#include <algorithm>
#include <map>

#include "core/error.hpp"
#include "io/arrays/views.hpp"
#include "io/columns.hpp"
#include "io/lines/cells.hpp"
#include "io/parquet/conversation.hpp"
#include "io/rows.hpp"

namespace rankfold::io {
namespace {

using namespace parquet_protocol;

/// Positions in `columns`.
std::vector<Index> choose_columns(const std::vector<Column>& columns, const std::string& path,
                                  const ReadOptions& options, Meaning& meaning) {
  const std::string& part = options.part;
  std::vector<Index> numeric;
  ColumnList all{std::ssize(columns)};
  for (const Column& column : columns) {
    // The second is what pandas calls row labels that have no name.
    if (column.dtype >= 0 && !column.name.starts_with("__index_level_")) numeric.push_back(std::ssize(all.names));
    all.names.push_back(column.name);
  }
  // A price beside the one column of floats leaves no doubt.
  const auto is_decimal = [&](Index position) { return columns[position].is_decimal; };
  if (!std::ranges::all_of(numeric, is_decimal)) std::erase_if(numeric, is_decimal);
  if (part.empty() && numeric.size() != 1) {
    std::vector<std::string> names(numeric.size());
    std::ranges::transform(numeric, names.begin(), [&](Index position) { return columns[position].name; });
    reject_part(path, part, "numeric column", names, [&](std::size_t i) {
      const Column& column = columns[numeric[i]];
      return fmt::format("{}{}", column.is_list ? "lists of " : "", name_of(static_cast<DType>(column.dtype)));
    });
  }
  std::vector<Index> chosen = part.empty() ? numeric : all.choose(part, path);
  if (part.empty()) meaning.variable = columns[chosen[0]].name;
  chosen = all.arranged(std::move(chosen), options, meaning);
  if (part.empty() || std::ranges::any_of(chosen, [&](Index position) { return columns[position].is_list; }))
    meaning.columns.clear();
  return chosen;
}

/// Some columns of a file, which lie side by side in the array.
struct Selection {
  /// Each group's first row, and then the number of rows.
  std::vector<Index> group_starts;
  std::vector<Index> columns;
  std::vector<Index> lengths;
  DType dtype = DType::float64;
  Shape shape;
  std::vector<std::string> notices;
  Meaning meaning;
  /// By their places in a row, the kept ones that floats may not hold.
  std::map<Index, Index> kept_as_text;

  /// The first of `rows` that lie in one group.
  Range first_in_a_group(Range rows) const {
    return {rows.begin, std::min(rows.end, *std::ranges::upper_bound(group_starts, rows.begin))};
  }
};

Index length_of_lists(const Conversation& table, Index column) {
  MessageBuffer request = table.request(Question::length_of_lists);
  request.put(column);
  return table.ask(request).number();
}

Selection select_columns(const Conversation& table, const ReadOptions& options) {
  const std::string& path = table.path();
  MessageBuffer layout = table.ask(table.request(Question::layout));
  Selection selection{layout.list(&MessageBuffer::number)};
  std::vector<Column> columns;
  while (!layout.is_spent()) columns.push_back(Column::from(layout));
  selection.columns = choose_columns(columns, path, options, selection.meaning);
  const std::vector<Index>& chosen = selection.columns;
  Index width = 0;
  for (const Index position : chosen) {
    const Column& column = columns[position];
    const bool is_kept = !column.is_list && std::ranges::count(options.kept_columns, width) > 0;
    if (column.dtype < 0 && !is_kept) {
      throw InputError("{}: its column {} holds neither numbers nor lists of numbers", path, printable(column.name));
    }
    const Index length = column.is_list ? length_of_lists(table, position) : 1;
    if (length == 0 && selection.group_starts.back() > 0) {
      throw InputError("{}: the column {} starts with an empty list, or is all null", path, printable(column.name));
    }
    const DType stored = column.dtype < 0 ? DType::float64 : static_cast<DType>(column.dtype);
    if (is_kept && (column.dtype < 0 || column.is_decimal || !is_float(stored)))
      selection.kept_as_text[width] = position;
    const DType dtype = column.has_nulls && !is_float(stored) ? DType::float64 : stored;
    selection.dtype = selection.lengths.empty() || dtype == selection.dtype ? dtype : DType::float64;
    selection.lengths.push_back(length);
    width += length;
    if (dtype != stored) selection.meaning.is_widened = true;
    selection.meaning.has_nulls |= column.has_nulls && column.is_list && options.vectors;
    if (column.has_nulls && !is_kept && !selection.meaning.has_nulls) {
      selection.notices.push_back(fmt::format("{}: the nulls of {} read as NaN{}", path, printable(column.name),
                                              dtype == stored ? "" : ", so its integers become float64"));
    }
  }
  selection.shape = {selection.group_starts.back()};
  if (chosen.size() > 1 || columns[chosen[0]].is_list) selection.shape.push_back(width);
  return selection;
}

class ParquetSource final : public RowSource {
 public:
  ParquetSource(Conversation table, Selection selection)
      : RowSource(table.name(), selection.dtype, selection.shape),
        table_(std::move(table)),
        selection_(std::move(selection)) {
    meaning() = selection_.meaning;
  }

  std::vector<std::string> notices() const override { return selection_.notices; }

 private:
  void read_rows(Range rows, std::byte* destination) const override {
    for (Range some{rows.begin, rows.begin}; some.end < rows.end; destination += some.size() * row_bytes()) {
      some = selection_.first_in_a_group({some.end, rows.end});
      MessageBuffer request = table_.request(Question::rows);
      for (const Index number : {some.begin, some.end, static_cast<Index>(dtype())}) request.put(number);
      request.put(selection_.columns);
      request.put(selection_.lengths);
      table_.ask_for_rows(request, some, std::span(destination, some.size() * row_bytes()));
    }
  }

  Conversation table_;
  Selection selection_;
};

}  // namespace

bool is_parquet(const File& file) { return file.read_up_to(0, 4) == "PAR1"; }

std::unique_ptr<Source> open_parquet(const std::string& path, const ReadOptions& options) {
  Conversation table(File::open_input(path), options);
  Selection selection = select_columns(table, options);
  return std::make_unique<ParquetSource>(std::move(table), std::move(selection));
}

KeptCells kept_cells_of_parquet(const std::string& path, const ReadOptions& options) {
  const auto table = std::make_shared<const Conversation>(File::open_input(path), options);
  return [table, selection = select_columns(*table, options)](Index place, Range rows) {
    std::vector<std::string> cells;
    for (Range some; selection.kept_as_text.contains(place) && !rows.empty(); rows.begin = some.end) {
      some = selection.first_in_a_group(rows);
      MessageBuffer request = table->request(Question::texts);
      for (const Index number : {selection.kept_as_text.at(place), some.begin, some.end}) request.put(number);
      for (MessageBuffer texts = table->ask(request); !texts.is_spent();)
        cells.push_back(boost::replace_all_copy(texts.text(), "\"", "\"\""));
    }
    return cells;
  };
}

}  // namespace rankfold::io
