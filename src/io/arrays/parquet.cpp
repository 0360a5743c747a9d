#include "io/arrays/parquet.hpp"

#include "core/error.hpp"

namespace rankfold::io {

bool is_parquet(const File& file) { return file.read_up_to(0, 4) == "PAR1"; }

}  // namespace rankfold::io

#ifdef RANKFOLD_PARQUET_MODULE

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <cstring>
#include <list>
#include <mutex>
#include <sstream>

#include "io/arrays/parquet_protocol.hpp"
#include "io/arrays/parts.hpp"
#include "io/embedded_file.hpp"
#include "io/rows.hpp"
#include "io/text/cells.hpp"

// The library made of parquet_module.cpp travels inside this one.
RANKFOLD_EMBED_FILE(rankfold_parquet_module, RANKFOLD_PARQUET_MODULE);

namespace rankfold::io {
namespace {

using namespace parquet_protocol;

/// Two versions of Arrow in one process share some of their globals, which breaks the host's.
void reject_other_arrow(const std::string& path) {
  const auto find_other = [](dl_phdr_info* library, std::size_t /*size*/, void* found) {
    const std::string name = std::filesystem::path(library->dlpi_name).filename();
    if (!name.starts_with("libarrow.so.") || (name + ".").starts_with(RANKFOLD_ARROW_NAME ".")) return 0;
    *static_cast<std::string*>(found) = name;
    return 1;
  };
  if (std::string other; dl_iterate_phdr(find_other, &other) != 0) {
    throw InputError(
        "{}: Parquet needs {}, and this process has loaded {}; build with the pyarrow that it uses, or "
        "read the column with that and pass the array",
        path, RANKFOLD_ARROW_NAME, other);
  }
}

decltype(&rankfold_open_parquet) load_module(const std::string& path) {
  reject_other_arrow(path);
  const std::string_view image(rankfold_parquet_module_begin, rankfold_parquet_module_end);
  // It stays open, since the loader would take another library of the same name for this one.
  static const File* const memory = new File(File::in_memory("rankfold-parquet", image));
  void* loaded = dlopen(fmt::format("/proc/self/fd/{}", memory->descriptor()).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!loaded) throw InputError("{}: Parquet needs Arrow, which cannot be loaded: {}", path, dlerror());
  return reinterpret_cast<decltype(&rankfold_open_parquet)>(dlsym(loaded, "rankfold_open_parquet"));
}

/// Runs `body`, and makes an InputError of whatever the module throws.
template <class Body>
auto guarded(const std::string& name, const Body& body) {
  try {
    return body();
  } catch (const Fault&) {
    throw;
  } catch (const std::exception& error) {
    throw InputError("{}: cannot be read as Parquet: {}", name, printable(error.what()));
  }
}

/// Positions in `columns`.
std::vector<int> choose_columns(const std::vector<Column>& columns, const std::string& path, const std::string& part) {
  std::vector<int> numeric;
  std::vector<std::string> names;
  for (int position = 0; position < std::ssize(columns); ++position) {
    // The second is what pandas calls row labels that have no name.
    if (!columns[position].dtype || columns[position].name.starts_with("__index_level_")) continue;
    numeric.push_back(position);
    names.push_back(columns[position].name);
  }
  const auto position_of = [&](const std::string& name) {
    const auto found = name.empty() ? columns.end() : std::ranges::find(columns, name, &Column::name);
    if (found == columns.end()) {
      reject_part(path, name, "numeric column", names, [&](std::size_t i) {
        return fmt::format("{}{}", columns[numeric[i]].is_list ? "lists of " : "", name_of(*columns[numeric[i]].dtype));
      });
    }
    if (!found->dtype) throw InputError("{}: its column {} holds neither numbers nor lists of numbers", path, name);
    return static_cast<int>(found - columns.begin());
  };
  if (part.empty() && numeric.size() == 1) return numeric;
  if (part.empty() || std::ranges::count(columns, part, &Column::name) > 0) return {position_of(part)};
  std::vector<int> chosen;
  std::istringstream list(part);
  for (std::string name; std::getline(list, name, ',');) chosen.push_back(position_of(name));
  return chosen;
}

/// Some columns of a file, which lie side by side in the array.
struct Selection {
  struct Part {
    int column;
    Index length;
  };

  std::unique_ptr<Table> table;
  /// Each group's first row, and then the number of rows.
  std::vector<Index> group_starts{0};
  std::vector<Part> parts;
  DType dtype = DType::float64;
  Shape shape;
  std::vector<std::string> notices;

  /// That of the first list that is not null.
  Index length_of_lists(int column) const {
    for (int group = 0; group + 1 < std::ssize(group_starts); ++group) {
      if (group_starts[group] == group_starts[group + 1]) continue;
      const auto cursor = table->cursor(group, column, group_starts[group]);
      for (Index row = group_starts[group]; row < group_starts[group + 1]; ++row) {
        if (const std::optional<Index> length = cursor->skip_row()) return *length;
      }
    }
    return 0;
  }
};

Selection select_columns(const std::string& path, const std::string& part) {
  static const auto open_table = load_module(path);
  const std::string name = with_part(path, part);
  Selection selection;
  open_table(path, selection.table);
  for (const Index rows : selection.table->rows_of_groups()) {
    selection.group_starts.push_back(
        element_count({selection.group_starts.back() + element_count({rows}, name)}, name));
  }

  const std::vector<Column> columns = selection.table->columns();
  const std::vector<int> chosen = choose_columns(columns, path, part);
  Index width = 0;
  for (const int position : chosen) {
    const Column& column = columns[position];
    const Index length = column.is_list ? selection.length_of_lists(position) : 1;
    if (length == 0 && selection.group_starts.back() > 0) {
      throw InputError("{}: the column {} starts with an empty list, or is all null", path, printable(column.name));
    }
    const DType stored = column.dtype.value_or(DType::float64);
    const DType dtype = column.has_nulls && !is_float(stored) ? DType::float64 : stored;
    selection.dtype = selection.parts.empty() || dtype == selection.dtype ? dtype : DType::float64;
    selection.parts.push_back({position, length});
    width += length;
    if (column.has_nulls) {
      selection.notices.push_back(fmt::format("{}: the nulls of {} read as NaN{}", path, printable(column.name),
                                              dtype == stored ? "" : ", so its integers become float64"));
    }
  }
  selection.shape = {selection.group_starts.back()};
  if (chosen.size() > 1 || columns[chosen[0]].is_list) selection.shape.push_back(width);
  return selection;
}

/// A row group can only be decoded from its start, so each read goes on from where an earlier one stopped.
class ParquetSource final : public RowSource {
 public:
  ParquetSource(const std::string& name, Selection selection, int threads)
      : RowSource(name, selection.dtype, selection.shape),
        selection_(std::move(selection)),
        most_places_(threads + 1) {}

  std::vector<std::string> notices() const override { return selection_.notices; }

 private:
  struct Place {
    Index next_row = 0;
    /// The row before, which is wanted again if a read ended inside it.
    std::vector<std::byte> last_row;
    std::vector<std::unique_ptr<Cursor>> cursors;

    Index first_row() const { return last_row.empty() ? next_row : next_row - 1; }
  };

  void read_rows(Range rows, std::byte* destination) const override {
    const std::vector<Index>& starts = selection_.group_starts;
    for (Index row = rows.begin; row < rows.end;) {
      const auto group = static_cast<int>(std::ranges::upper_bound(starts, row) - starts.begin() - 1);
      const Range within{row, std::min(rows.end, starts[group + 1])};
      guarded(name(), [&] { read_in_group(group, within, destination + (row - rows.begin) * row_bytes()); });
      row = within.end;
    }
  }

  void read_in_group(int group, Range rows, std::byte* destination) const {
    Place place = take_place(group, rows.begin);
    if (rows.begin < place.next_row) {
      destination = std::ranges::copy(place.last_row, destination).out;
      ++rows.begin;
    }
    std::byte* corner = destination;
    for (std::size_t part = 0; part < place.cursors.size(); ++part) {
      for (Index row = place.next_row; row < rows.begin; ++row) place.cursors[part]->skip_row();
      place.cursors[part]->read(rows.size(), selection_.parts[part].length, dtype(), corner, row_bytes());
      corner += selection_.parts[part].length * size_of(dtype());
    }
    const std::byte* end = destination + rows.size() * row_bytes();
    place.last_row.assign(end - row_bytes(), end);
    place.next_row = rows.end;

    if (rows.end == selection_.group_starts[group + 1]) place.cursors.clear();
    const std::lock_guard lock(mutex_);
    places_.push_back(std::move(place));
    if (std::ssize(places_) > most_places_) places_.pop_front();
  }

  /// The nearest at or before `row` in its group.
  Place take_place(int group, Index row) const {
    const Index start = selection_.group_starts[group];
    const std::lock_guard lock(mutex_);
    auto best = places_.end();
    for (auto place = places_.begin(); place != places_.end(); ++place) {
      const bool leads_there = place->next_row > start && place->first_row() <= row;
      if (leads_there && (best == places_.end() || place->next_row > best->next_row)) best = place;
    }
    Place place{start};
    if (best != places_.end()) {
      place = std::move(*best);
      places_.erase(best);
    } else {
      for (const Selection::Part& part : selection_.parts) {
        place.cursors.push_back(selection_.table->cursor(group, part.column, start));
      }
    }
    return place;
  }

  Selection selection_;
  Index most_places_;
  mutable std::mutex mutex_;
  mutable std::list<Place> places_;
};

}  // namespace

std::unique_ptr<Source> open_parquet(const std::string& path, const ReadOptions& options) {
  File::open_input(path);
  const std::string name = with_part(path, options.part);
  return std::make_unique<ParquetSource>(name, guarded(name, [&] { return select_columns(path, options.part); }),
                                         options.threads);
}

}  // namespace rankfold::io

#else

namespace rankfold::io {

std::unique_ptr<Source> open_parquet(const std::string& path, const ReadOptions& /*options*/) {
  throw InputError(
      "{}: Parquet needs Arrow, which this build lacks; run pip install --target DIR pyarrow, and build again with "
      "-DArrow_ROOT=DIR",
      path);
}

}  // namespace rankfold::io

#endif
