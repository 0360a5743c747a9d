#include "algorithms/stats/outputs.hpp"

#include <algorithm>
#include <array>

#include "io/conventions/conventions.hpp"
#include "io/output/file_sink.hpp"

namespace rankfold::algorithms {
namespace {

using stats::Fields;

struct Figure {
  enum class Kind { count, value, spread, square };

  const char* key;
  Kind kind;
  /// CF's.
  const char* method = nullptr;
};

using enum Figure::Kind;
constexpr std::array<Figure, Fields::size> figures{{{"count", count},
                                                    {"nan", count},
                                                    {"infinite", count},
                                                    {"min", value, "minimum"},
                                                    {"max", value, "maximum"},
                                                    {"sum", spread, "sum"},
                                                    {"mean", value, "mean"},
                                                    {"variance", square, "variance"},
                                                    {"std", spread, "standard_deviation"},
                                                    {"quantiles", value}}};

template <class Number>
io::OutputAxis own_axis(const char* name, const std::vector<Number>& values) {
  return {name, {.numbers = {values.begin(), values.end()}, .dtype = dtype_of<Number>, .shape = {std::ssize(values)}}};
}

io::AttributeMap attributes_of(const Figure& figure, const Reduction& reduction) {
  const io::Meaning& meaning = reduction.data->meaning();
  const std::vector<std::string> names = meaning.axis_names();
  io::AttributeMap attributes;
  std::string method;
  for (const Index axis : reduction.reduced_axes)
    method += names.empty() || names[axis].empty() ? "" : names[axis] + ": ";
  if (figure.method && !method.empty()) attributes["cell_methods"] = io::Attribute::of(method + figure.method);
  const bool has_weights_units = reduction.weights.source && &figure == &figures[Fields::sum];
  if (meaning.units.empty() || !meaning.calendar.empty() || has_weights_units) return attributes;
  if (figure.kind == spread) attributes["units"] = io::Attribute::of(meaning.units);
  if (figure.kind == square) attributes["units"] = io::Attribute::of(fmt::format("({})^2", meaning.units));
  return attributes;
}

/// Counts are integers, and any labels come first.
io::Tabulation tabulation_of(const Reduction& reduction, const std::vector<std::string>& names) {
  const auto columns_of = [names, labels = reduction.labels, has_labels = reduction.by != nullptr,
                           cells = reduction.cells()](const io::Source& table, Range rows) {
    const Index width = std::ssize(names);
    std::vector<double> values(rows.size() * width);
    if (!rows.empty()) table.read({rows.begin * width, rows.end * width}, reinterpret_cast<std::byte*>(values.data()));
    std::vector<io::TableColumn> columns;
    if (has_labels) columns.push_back({"label", DType::int64});
    for (Index row = rows.begin; has_labels && row < rows.end; ++row) columns.front().add(labels[row / cells]);
    for (Index field = 0; field < width; ++field) {
      const bool is_count = field < Fields::min;
      io::TableColumn& column =
          columns.emplace_back(io::TableColumn{names[field], is_count ? DType::int64 : DType::float64});
      for (Index at = field; at < std::ssize(values); at += width)
        is_count ? column.add(static_cast<Index>(values[at])) : column.add(values[at]);
    }
    return columns;
  };
  return {reduction.cells() * std::ssize(reduction.sizes), columns_of};
}

}  // namespace

CellOutputs::CellOutputs(Job& job, const Output& out, const Reduction& reduction) : job_(job), reduction_(reduction) {
  const auto* name = std::get_if<std::string>(&out.destination);
  if (name && io::names_each_file(*name))
    throw InputError("{}: the figures are of all the files together, so the name cannot hold {{stem}}", *name);
  if (name && io::holds_variables(*name)) {
    declare_variables(*name);
  } else {
    declare_table(out);
  }
}

void CellOutputs::declare_table(const Output& out) {
  std::vector<std::string> names(Fields::quantiles);
  std::transform(figures.begin(), figures.begin() + Fields::quantiles, names.begin(), std::mem_fn(&Figure::key));
  for (const double share : reduction_.shares) names.push_back(fmt::format("quantile_{}", share));
  OutputPlan plan{"out", DType::float64, reduction_.result_shape(),
                  reduction_.keeps_rows() ? reduction_.data.get() : nullptr};
  if (const auto* name = std::get_if<std::string>(&out.destination); name && io::holds_tables(*name)) {
    plan.table = tabulation_of(reduction_, names);
    plan.shape = {plan.table->items};
  }
  plan.shape.push_back(std::ssize(names));
  arrays_ = {{job_.output(out, plan), std::ssize(reduction_.sizes), std::ssize(names)}};
}

void CellOutputs::declare_variables(const std::string& name) {
  std::vector<std::string> names = reduction_.data->meaning().axis_names();
  names.resize(reduction_.data->shape().size());
  OutputPlan plan{
      .shape = reduction_.result_shape(), .rows_of = reduction_.data.get(), .axes = std::vector<io::OutputAxis>()};
  for (const Index axis : reduction_.kept_axes)
    plan.axes->push_back({names[axis].empty() ? fmt::format("dim_{}", axis) : names[axis]});
  const auto put_first = [&](io::OutputAxis axis) {
    if (std::ranges::count(*plan.axes, axis.name, &io::OutputAxis::name) > 0)
      throw InputError("{} has an axis called {}, and the result would have another", reduction_.data->name(),
                       axis.name);
    plan.axes->insert(plan.axes->begin(), std::move(axis));
  };
  if (reduction_.by) put_first(own_axis("label", reduction_.labels));
  Index layers = std::ssize(reduction_.sizes);
  for (const Figure& figure : figures) {
    if (&figure == &figures[Fields::quantiles]) {
      if (reduction_.shares.empty()) return;
      put_first(own_axis("quantile", reduction_.shares));
      plan.shape.insert(plan.shape.begin(), std::ssize(reduction_.shares));
      layers *= std::ssize(reduction_.shares);
    }
    plan.role = figure.key;
    plan.dtype = figure.kind == count ? DType::int64 : DType::float64;
    plan.likeness = figure.kind == value ? io::Likeness::quantity : io::Likeness::place;
    plan.attributes = attributes_of(figure, reduction_);
    const bool names_a_group = io::output_file_of(name) != name;
    arrays_.push_back({job_.output(names_a_group ? name + "/" + figure.key : name, plan), layers, 1});
  }
}

std::vector<PassOutput> CellOutputs::for_pass(const std::function<Range(Range)>& cells_of, Index most_cells) const {
  std::vector<PassOutput> outputs;
  outputs.reserve(arrays_.size());
  for (const Array& array : arrays_) {
    const auto part = [=, all = reduction_.cells()](Range rows) {
      const Range cells = cells_of(rows);
      return Rectangle{cells.begin * array.width, array.layers, cells.size() * array.width, all * array.width};
    };
    outputs.push_back({array.sink, {most_cells * array.layers * array.width, part, array.layers == 1}});
  }
  return outputs;
}

Fields CellOutputs::fields_in(const std::vector<std::byte*>& arrays, Index cells) const {
  const bool is_table = arrays_.size() == 1;
  const Index width = arrays_.front().width;
  Fields fields{{}, cells * width, width, is_table ? 1 : cells * arrays_.front().layers, !is_table};
  for (std::size_t field = 0; field < (is_table ? figures.size() : arrays.size()); ++field)
    fields.starts[field] =
        is_table ? reinterpret_cast<double*>(arrays[0]) + field : reinterpret_cast<double*>(arrays[field]);
  return fields;
}

void CellOutputs::write(Range cells, const std::function<void(const Fields&)>& fill) const {
  const std::vector<PassOutput> outputs = for_pass([](Range some) { return some; }, 1);
  std::vector<Buffer<std::byte>> memory;
  std::vector<std::byte*> arrays;
  arrays.reserve(outputs.size());
  for (const PassOutput& output : outputs)
    arrays.push_back(
        memory.emplace_back(job_.device(), output.slicing.part(cells).size() * Index{sizeof(double)}).data());
  fill(fields_in(arrays, cells.size()));
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    Rectangle part = outputs[i].slicing.part(cells);
    if (part.contiguous()) part = Rectangle::of({part.first, part.first + part.size()});
    for (Index row = 0; row < part.rows; ++row)
      job_.write_merged(outputs[i].sink, part.run(row), arrays[i] + row * part.columns * sizeof(double));
  }
}

}  // namespace rankfold::algorithms
