#include "io/columns.hpp"

#include <numeric>

#include "core/checks.hpp"
#include "core/error.hpp"
#include "io/lines/cells.hpp"
#include "io/rows.hpp"

namespace rankfold::io {
namespace {

constexpr Index most_described = 32;
constexpr Index most_chosen = Index{1} << 24;
constexpr std::size_t longest_name_shown = 64;
constexpr Index bytes_per_read = 256 * kibibyte;

std::vector<std::string_view> items_of(std::string_view part, const std::vector<std::string>& names) {
  if (std::ranges::count(names, part) > 0) return {part};  // a name may hold commas
  std::vector<std::string_view> items;
  for (std::size_t begin = 0, end = 0; begin <= part.size(); begin = end + 1) {
    end = std::min(part.find(',', begin), part.size());
    items.push_back(trimmed(part.substr(begin, end - begin)));
  }
  return items;
}

/// The first and the last position of "3" or "1-384".
std::optional<std::pair<Index, Index>> as_positions(std::string_view item) {
  const std::size_t dash = item.find('-');
  const std::optional<Index> first = parse_count(item.substr(0, dash));
  const std::optional<Index> last = dash == std::string_view::npos ? first : parse_count(item.substr(dash + 1));
  if (!first || !last) return std::nullopt;
  return std::pair{*first, *last};
}

std::vector<Index> columns_named(std::string_view name, const std::vector<std::string>& names) {
  const std::string lower = lower_case(name);
  std::vector<Index> exact, in_any_case;
  for (Index column = 0; column < std::ssize(names); ++column) {
    if (names[column] == name) exact.push_back(column);
    if (lower_case(names[column]) == lower) in_any_case.push_back(column);
  }
  return exact.empty() ? in_any_case : exact;
}

Index find_name(const ColumnList& list, std::string_view name, const std::string& path) {
  const std::vector<Index> found = columns_named(name, list.names);
  if (found.size() == 1) return found.front();
  if (found.size() > 1) {
    throw InputError("{}: {} could be any of the columns {}; give its position", path, excerpt(name),
                     list.describe(found));
  }
  if (list.names.empty()) {
    throw InputError("{}: has no name for each of its {} columns, so {} cannot be found; give positions from 0", path,
                     list.count, excerpt(name));
  }
  throw InputError("{}: has no column {}{}\n  its columns are {}", path, excerpt(name),
                   printable(suggestion(name, list.names)), list.describe_all());
}

class ChosenColumns final : public RowSource {
 public:
  ChosenColumns(std::unique_ptr<Source> array, Index rows, std::vector<Index> columns)
      : RowSource(array->name(), array->dtype(), table_shape(rows, std::ssize(columns))),
        array_(std::move(array)),
        chosen_(std::move(columns)),
        spanned_{std::ranges::min(chosen_), std::ranges::max(chosen_) + 1} {}

  std::vector<std::string> notices() const override { return array_->notices(); }

 private:
  void read_rows(Range rows, std::byte* destination) const override {
    const Index element = size_of(dtype()), width = array_->shape().back();
    const Index step = std::min(rows.size(), ceil_div(bytes_per_read, spanned_.size() * element));
    std::vector<std::byte> values(step * spanned_.size() * element);
    for (Index first = rows.begin; first < rows.end; first += step) {
      const Index count = std::min(step, rows.end - first);
      array_->read_rectangle({first * width + spanned_.begin, count, spanned_.size(), width}, values.data());
      for (Index row = 0; row < count; ++row) {
        for (const Index column : chosen_) {
          const Index place = row * spanned_.size() + column - spanned_.begin;
          destination = std::copy_n(&values[place * element], element, destination);
        }
      }
    }
  }

  std::unique_ptr<Source> array_;
  std::vector<Index> chosen_;
  Range spanned_;
};

}  // namespace

std::vector<Index> ColumnList::choose(std::string_view part, const std::string& path) const {
  std::vector<Index> columns;
  for (const std::string_view item : items_of(part, names)) {
    if (item.empty()) throw InputError("{}: the list of columns {} has an empty place", path, excerpt(part));
    const auto positions = as_positions(item);
    if (!positions) {
      columns.push_back(find_name(*this, item, path));
      continue;
    }
    const auto [first, last] = *positions;
    if (first > last) throw InputError("{}: the columns {} run backwards; write {}-{}", path, item, last, first);
    if (last >= count) throw InputError("{}: has no column {}: it has {}, counted from 0", path, last, count);
    if (last - first >= most_chosen - std::ssize(columns)) {
      throw InputError("{}: more columns are chosen than the limit, {}", path, most_chosen);
    }
    for (Index column = first; column <= last; ++column) columns.push_back(column);
  }
  return columns;
}

std::vector<Index> ColumnList::all() const {
  std::vector<Index> columns(count);
  std::iota(columns.begin(), columns.end(), 0);
  return columns;
}

std::vector<Index> ColumnList::arranged(std::vector<Index> chosen, const ReadOptions& options, Meaning& meaning) const {
  if (names.empty()) return chosen;
  const auto take_names = [&] {
    meaning.columns.resize(chosen.size());
    std::ranges::transform(chosen, meaning.columns.begin(), [&](Index column) { return names[column]; });
  };
  take_names();
  auto order =
      options.like && !options.ignore_metadata ? order_of(options.like->columns, meaning.columns) : std::nullopt;
  if (order && !std::ranges::is_sorted(*order)) {
    for (Index& column : *order) column = chosen[column];
    chosen = std::move(*order);
    meaning.is_rearranged = true;
  }
  if (options.only_column) chosen = {chosen.at(*options.only_column)};
  take_names();
  return chosen;
}

bool ColumnList::is_named_in(std::string_view part) const {
  return std::ranges::any_of(items_of(part, names), [&](std::string_view item) {
    return !as_positions(item) && !columns_named(item, names).empty();
  });
}

std::string ColumnList::describe(std::span<const Index> columns) const {
  std::string text;
  for (const Index column : columns.first(std::min(std::ssize(columns), most_described))) {
    text += fmt::format("{}{}", text.empty() ? "" : ", ", column);
    if (column >= std::ssize(names) || names[column].empty()) continue;
    text += fmt::format(" ({})", printable(names[column].substr(0, longest_name_shown)));
  }
  return std::ssize(columns) > most_described ? text + ", ..." : text;
}

std::string ColumnList::describe_all() const { return describe(ColumnList{std::min(count, most_described + 1)}.all()); }

Index count_columns_in(std::string_view part) {
  Index count = 0;
  for (const std::string_view item : items_of(part, {})) {
    const auto [first, last] = as_positions(item).value_or(std::pair<Index, Index>{});
    count += std::clamp<Index>(last - first, 0, most_chosen) + 1;
  }
  return count;
}

Shape table_shape(Index rows, Index columns) { return columns == 1 ? Shape{rows} : Shape{rows, columns}; }

std::unique_ptr<Source> columns_of(std::unique_ptr<Source> array, std::vector<Index> columns) {
  const Index rows = array->size() / array->shape().back();
  return std::make_unique<ChosenColumns>(std::move(array), rows, std::move(columns));
}

}  // namespace rankfold::io
