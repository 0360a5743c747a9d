#include "io/text/text.hpp"

#include <atomic>

#include "core/error.hpp"
#include "io/columns.hpp"
#include "io/text/table_layout.hpp"
#include "io/text/table_sample.hpp"
#include "io/text/text_rows.hpp"

namespace rankfold::io {
namespace {

constexpr std::size_t longest_label = 64;

/// Whether a row's label, which would otherwise not be looked at, shows that it sums up the others.
bool is_summary_label(std::string_view cell) {
  constexpr std::array<std::string_view, 5> labels{"total", "grand total", "sum", "mean", "average"};
  const std::string label = lower_case(cell.substr(0, longest_label));
  return std::ranges::any_of(labels, [&](std::string_view start) {
    return label.starts_with(start) && label.find_first_not_of("s:", start.size()) == std::string::npos;
  });
}

/// From the first to the last of the cells that are read.
Range span_of(const TableLayout& layout) {
  if (layout.chosen.empty()) return layout.columns;
  return {std::ranges::min(layout.chosen), std::ranges::max(layout.chosen) + 1};
}

/// `has_counts` allows count lines among the rows, as a .pts file has one for each scan. `has_labels` says
/// that the first column need not hold numbers.
LineKind pick_columns(std::string_view line, Cells& cells, const TableLayout& layout, Range span, bool has_counts,
                      bool has_labels) {
  // In a single column, a blank line may be a missing value.
  if (is_remark(line)) return layout.width == 1 && trimmed(line).empty() ? LineKind::empty_cells : LineKind::nothing;
  split(line, layout.separator, cells);
  const Index length = cells.filled_length();
  if (length == 0 && cells.size() > 1) return LineKind::empty_cells;
  if (has_counts && cells.size() == 1 && layout.width > 1 && parse_count(cells[0])) return LineKind::count;
  const bool is_uneven = length > layout.width || std::ssize(cells) < layout.width;
  if (is_uneven && (!layout.allows_uneven_rows || std::ssize(cells) < span.end))
    throw wrong_length(length, layout.width);
  for (Index column = 0; column < layout.margin && column < std::ssize(cells); ++column) {
    if (!cells[column].empty()) throw CellError{column, "the other rows leave this column empty"};
  }
  if (has_labels && is_summary_label(cells[layout.margin])) {
    throw CellError{layout.margin,
                    excerpt(cells[layout.margin]) + " marks a summary of the other rows; remove the line"};
  }
  if (layout.chosen.empty()) {
    cells.keep(layout.columns);
  } else {
    cells.keep_each(layout.chosen);
  }
  return is_uneven ? LineKind::uneven_row : LineKind::row;
}

/// Thousands separators look like decimal marks, so a file must use one mark, and show that it is the decimal one
/// unless that is the custom: a comma with semicolons, else a point.
void check_decimal_mark(const File& file, const Survey& survey, char separator) {
  if (const Index later = std::max(survey.first_point, survey.first_comma); later != Survey::nowhere) {
    throw InputError(
        "{}: line {} has a point in a number, and line {} a comma; use one decimal mark, and no thousands separators",
        file.name(), line_number(file, survey.first_point), line_number(file, survey.first_comma));
  }
  const Index unusual = separator == ';' ? survey.first_point : survey.first_comma;
  if (unusual != Survey::nowhere && !survey.decimal_mark_shown) {
    throw InputError(
        "{}: line {}: numbers such as 1{}234 could have decimals or thousands separators; save them with commas "
        "between "
        "the cells, decimal points, and no thousands separators",
        file.name(), line_number(file, unusual), separator == ';' ? '.' : ',');
  }
}

void check_count(const File& file, const Survey& survey, std::optional<Index> counted_above) {
  if (!counted_above && !survey.counted_rows) return;
  const Whole counted = counted_above.value_or(0) + survey.counted_rows.value_or(0);
  if (counted == survey.rows()) return;
  throw InputError("{}: its count line says {} rows, and it has {}; the file is cut short, or that line is a short row",
                   file.name(), counted, survey.rows());
}

/// A table whose lines have been checked and indexed.
struct Table {
  Table(const std::string& path, const ReadOptions& options)
      : file(File::open_input(path)), layout(find_layout(file, options)) {
    const Range span = span_of(layout);
    const auto is_first = [&](Index kept) {
      return kept >= 0 && kept < layout.column_count() &&
             (layout.chosen.empty() ? span.begin + kept : layout.chosen[kept]) == layout.margin;
    };
    const bool has_labels = span.begin > layout.margin || std::ranges::any_of(options.kept_columns, is_first);
    pick = [layout = layout, span, has_counts = extension_of(path) == ".pts", has_labels](std::string_view line,
                                                                                          Cells& cells) {
      return pick_columns(line, cells, layout, span, has_counts, has_labels);
    };
    rows = {.bytes = {layout.data_offset, file.size()}, .separator = layout.separator, .pick = pick};
    if (!options.kept_columns.empty()) hide_words(options.kept_columns);
    survey = survey_rows(file, rows, options.threads);
    check_decimal_mark(file, survey, layout.separator);
    check_count(file, survey, layout.counted_rows);
  }

  void hide_words(const std::vector<Index>& columns) {
    rows.pick = [pick = pick, columns, has_words = has_words](std::string_view line, Cells& cells) {
      const LineKind kind = pick(line, cells);
      if (!is_row(kind)) return kind;
      const auto is_word = [&](Index column) { return column < std::ssize(cells) && !parse_real(cells[column]); };
      if (std::ranges::none_of(columns, is_word)) return kind;
      if (!*has_words) *has_words = true;
      std::vector<std::string_view> numbers(cells.begin(), cells.end());
      for (const Index column : columns) {
        if (is_word(column)) numbers[column] = "nan";
      }
      cells.assign(numbers.begin(), numbers.end());
      return kind;
    };
  }

  File file;
  TableLayout layout;
  /// Gives the cells as they stand, while `rows` gives numbers alone.
  decltype(TextRows::pick) pick;
  TextRows rows;
  std::shared_ptr<std::atomic<bool>> has_words = std::make_shared<std::atomic<bool>>();
  Survey survey;
};

}  // namespace

std::unique_ptr<Source> open_text(const std::string& path, const ReadOptions& options) {
  Table table(path, options);
  const File& file = table.file;
  const TableLayout& layout = table.layout;
  Survey& survey = table.survey;
  survey.has_words = *table.has_words;
  const DType dtype = options.points ? DType::float64 : survey.narrowest_exact_type();
  std::vector<std::string> notices = layout.notices;
  const auto notice = [&](Index offset, std::string_view text) {
    if (offset != Survey::nowhere)
      notices.push_back(fmt::format("{}: line {} {}", path, line_number(file, offset), text));
  };
  if (survey.first_empty_cells < survey.last_row)
    notice(survey.first_empty_cells, "has no values; such lines are skipped");
  if (is_float(dtype)) notice(survey.first_rounded_whole, "has a whole number too long for float64, which rounds it");
  notice(survey.first_uneven_row, "is not as long as most rows; the columns are counted from the left in each");
  const Shape shape = table_shape(survey.rows(), layout.column_count());
  return text_source(std::move(table.file), std::move(table.rows), std::move(survey), dtype, shape, std::move(notices));
}

Description describe_text(const std::string& path, const ReadOptions& options) {
  if (!options.header) return {};
  return {.columns = find_layout(File::open_input(path), options).names};
}

RowCells cells_of(const std::string& path, const ReadOptions& options) {
  return [table = std::make_shared<const Table>(path, options)](Range rows, const auto& visit) {
    const std::vector<BlockStart>& blocks = table->survey.blocks;
    auto block = std::prev(std::ranges::upper_bound(blocks, rows.begin, {}, &BlockStart::row));
    Cells cells;
    for (Index row = block->row; row < rows.end; ++block) {
      if (block + 1 == blocks.end()) reject_changed_file(table->file.name());
      const HeldText lines(table->file, {block->offset, block[1].offset});
      for (std::string_view rest = lines.text(); !rest.empty() && row < rows.end;) {
        try {
          if (is_row(table->pick(take_line(rest), cells)) && row++ >= rows.begin) visit(cells);
        } catch (const CellError&) {
          reject_changed_file(table->file.name());
        }
      }
    }
  };
}

}  // namespace rankfold::io
