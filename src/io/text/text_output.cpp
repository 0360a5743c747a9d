#include <boost/algorithm/string/replace.hpp>

#include <charconv>
#include <cmath>

#include "core/error.hpp"
#include "io/output/kept_columns.hpp"
#include "io/rows.hpp"
#include "io/text/table_sample.hpp"
#include "io/text/text.hpp"

namespace rankfold::io {
namespace {

constexpr Index printed_at_once = 16 * kibibyte;

/// Floats are printed as the float64 of equal value, since that is how text is read, and never look whole.
template <class T>
void print(T value, std::string& text) {
  std::array<char, 32> digits{};
  if constexpr (std::is_integral_v<T>) {
    using Wide = std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>;
    text.append(digits.data(), std::to_chars(digits.begin(), digits.end(), Wide{value}).ptr);
  } else {
    const double wide = with_quiet_nan(static_cast<double>(value));
    const std::string_view number(digits.data(), std::to_chars(digits.begin(), digits.end(), wide).ptr);
    text += number;
    if (std::isfinite(wide) && number.find_first_of(".e") == std::string_view::npos) text += ".0";
  }
}

/// A cell as a table gave it, in which a quote may be doubled already. It is quoted if it would not be read back bare.
void print_words(std::string_view cell, char separator, std::string& text) {
  const bool is_plain = cell.empty() ? separator != blanks : !is_remark(cell);
  if (is_plain && cell.find_first_of(std::string("\"\t\r\n") + separator) == std::string_view::npos) {
    text += cell;
    return;
  }
  text += '"';
  for (std::size_t i = 0; i < cell.size(); i += cell.substr(i).starts_with("\"\"") ? 2 : 1) {
    text.append(cell[i] == '"' ? 2 : 1, cell[i]);
  }
  text += '"';
}

class TextOutput final : public OutputFormat {
 public:
  TextOutput(OutputSpec spec, char separator) : OutputFormat(std::move(spec)), separator_(separator) {}

  bool converts() const override { return true; }

  void convert(const Source& values, Appender& file) const override {
    if (spec().table) return append_table(values, *spec().table, file);
    std::vector<std::string> names = spec().column_names;
    if (names.empty() && spec().input && spec().input->options.header) names = spec().inherited().columns;
    file.append(header_line(names));
    if (spec().likeness == Likeness::none || !spec().input || spec().input->options.kept_columns.empty()) {
      file.append_each(values.size(), printed_at_once, [&](Range elements) { return printed(values, elements); });
      return;
    }
    Index first_row = 0;
    for (const Member& member : spec().members) {
      if (member.row_count() > 0) append_with_kept_cells(values, first_row, member, file);
      first_row += member.row_count();
    }
  }

 private:
  void append_table(const Source& values, const Tabulation& table, Appender& file) const {
    std::vector<std::string> names;
    for (const TableColumn& column : table.columns_of(values, {})) names.push_back(column.name);
    file.append(header_line(names));
    file.append_each(table.items, printed_at_once, [&](Range items) {
      const std::vector<TableColumn> columns = table.columns_of(values, items);
      const TableColumn& first = columns.front();
      const std::size_t rows = first.dtype ? first.numbers.size() / size_of(*first.dtype) : first.texts.size();
      std::string text;
      for (std::size_t row = 0; row < rows; ++row) {
        for (const TableColumn& column : columns) {
          if (column.dtype)
            visit(*column.dtype, [&]<class T>(T) { print(load<T>(&column.numbers[row * sizeof(T)]), text); });
          if (!column.dtype) print_words(boost::replace_all_copy(column.texts[row], "\"", "\"\""), separator_, text);
          text += &column == &columns.back() ? '\n' : separator_;
        }
      }
      return text;
    });
  }

  std::string header_line(const std::vector<std::string>& names) const {
    std::string line;
    for (const std::string& name : names) {
      print_words(name, separator_, line);
      line += &name == &names.back() ? '\n' : separator_;
    }
    return line;
  }

  static std::vector<char> read(const Source& values, Range elements) {
    std::vector<char> bytes(elements.size() * size_of(values.dtype()));
    values.read(elements, reinterpret_cast<std::byte*>(bytes.data()));
    return bytes;
  }

  void print_number(const std::vector<char>& values, Index position, std::string& text) const {
    visit(spec().dtype, [&]<class T>(T) { print(load<T>(&values[position * sizeof(T)]), text); });
  }

  std::string printed(const Source& values, Range elements) const {
    const Index columns = spec().column_count();
    const std::vector<char> numbers = read(values, elements);
    std::string text;
    for (Index i = 0; i < elements.size(); ++i) {
      print_number(numbers, i, text);
      text += (elements.begin + i + 1) % columns == 0 ? '\n' : separator_;
    }
    return text;
  }

  void append_with_kept_cells(const Source& values, Index first_row, const Member& member, Appender& file) const {
    const Index columns = spec().column_count();
    const ReadOptions& options = spec().input->options;
    member.require_unchanged();
    const KeptCells cells_of = kept_cells_of(member, options);
    file.append_each(member.row_count(), ceil_div(printed_at_once, columns), [&](Range rows) {
      const std::vector<char> numbers =
          read(values, values.elements_of({first_row + rows.begin, first_row + rows.end}));
      std::vector<std::vector<std::string>> kept(columns);
      for (const Index column : options.kept_columns) kept.at(column) = cells_of(column, rows);
      std::string text;
      for (Index row = 0; row < rows.size(); ++row) {
        for (Index column = 0; column < columns; ++column) {
          kept[column].empty() ? print_number(numbers, row * columns + column, text)
                               : print_words(kept[column][row], separator_, text);
          text += column + 1 == columns ? '\n' : separator_;
        }
      }
      return text;
    });
    member.require_unchanged();
  }

  char separator_;
};

}  // namespace

std::unique_ptr<OutputFormat> text_output(OutputSpec spec, char separator) {
  if (spec.shape.size() > 2) {
    throw InputError("{}: text holds rows and columns, and this output has shape {}; use .npy", spec.path,
                     to_string(spec.shape));
  }
  return std::make_unique<TextOutput>(std::move(spec), separator);
}

}  // namespace rankfold::io
