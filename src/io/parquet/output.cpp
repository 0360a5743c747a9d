#include "core/error.hpp"
#include "io/parquet/conversation.hpp"
#include "io/parquet/parquet.hpp"

namespace rankfold::io {
namespace {

using namespace parquet_protocol;

constexpr Index values_per_group = Index{1} << 19;

class ParquetOutput final : public OutputFormat {
 public:
  using OutputFormat::OutputFormat;

  bool converts() const override { return true; }

  // Arrow writes a file from its start to its end, so one rank does it.
  void convert(const Source& values, Appender& file) const override {
    if (file.team().rank > 0) return;
    const Conversation arrow(File::temporary(spec().path), {});
    const auto write = [&](const std::vector<TableColumn>& columns) {
      MessageBuffer request = arrow.request(Question::write);
      for (const TableColumn& column : columns) {
        request.put(column.name);
        request.put(column.dtype ? static_cast<Index>(*column.dtype) : -1);
        request.put(column.length.value_or(-1));
        request.put(column.numbers);
        request.put(column.texts);
      }
      file.append(arrow.ask(request).bytes());
    };
    const Index items = spec().table ? spec().table->items : values.row_count();
    const Index step = ceil_div(values_per_group, spec().table ? 4 : spec().column_count());
    for (Index first = 0; first == 0 || first < items; first += step) {
      const Range some{first, std::min(first + step, items)};
      write(spec().table ? spec().table->columns_of(values, some) : columns_of(values, some));
    }
    write({});
  }

 private:
  std::vector<TableColumn> columns_of(const Source& values, Range rows) const {
    const Index width = size_of(spec().dtype), count = spec().column_count();
    TableColumn all{spec().role, spec().dtype, {}, std::string(rows.size() * count * width, '\0')};
    values.read({rows.begin * count, rows.end * count}, reinterpret_cast<std::byte*>(all.numbers.data()));
    const std::vector<std::string> names =
        spec().column_names.empty() ? spec().inherited().columns : spec().column_names;
    if (spec().shape.size() > 1) all.length = count;
    if (names.empty()) return {all};

    std::vector<TableColumn> columns;
    for (Index column = 0; column < count; ++column) {
      columns.push_back({names[column], spec().dtype});
      for (Index row = 0; row < rows.size(); ++row)
        columns.back().numbers.append(all.numbers, (row * count + column) * width, width);
    }
    return columns;
  }
};

}  // namespace

std::unique_ptr<OutputFormat> parquet_output(OutputSpec spec) {
  if (spec.shape.size() > 2 || spec.column_count() == 0) {
    throw InputError("{}: Parquet holds rows of one or more values, and this output has shape {}; use .npy", spec.path,
                     to_string(spec.shape));
  }
  // Without pyarrow the job should fail now, and not once its work is done.
  [[maybe_unused]] static const bool has_arrow = RANKFOLD_WITH_ARROW || [&] {
    const Conversation arrow(File::open_existing("/dev/null", spec.path), {});
    return !arrow.ask(arrow.request(Question::write)).is_spent();
  }();
  return std::make_unique<ParquetOutput>(std::move(spec));
}

}  // namespace rankfold::io
