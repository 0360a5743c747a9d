// Each vertex is written straight to its place. Only if one turns out not to be finite is the file closed up.

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <numeric>

#include "core/cpu/parallel.hpp"
#include "io/arrays/raw.hpp"
#include "io/output/point_output.hpp"
#include "io/rows.hpp"

namespace rankfold::io {
namespace {

/// Small enough to stay in a core's cache until it is written.
constexpr Index piece_bytes = 512 * kibibyte;
/// Replaces the first byte of a staged file that has a vertex to leave out.
constexpr char has_gaps = '!';

std::string header_for(const OutputSpec& spec, Index vertices) {
  std::string header = fmt::format("ply\nformat binary_little_endian 1.0\nelement vertex {}\n", vertices);
  const auto add_property = [&](const std::string& name) {
    header += fmt::format("property {} {}\n", spec.dtype == DType::float32 ? "float" : "double", name);
  };
  for (const std::string& name : spec.column_names) add_property(name);
  // CloudCompare loads a property as a scalar field, unasked, only if it has this prefix, which it then drops.
  for (Index column = PointOutput::first_result; column < spec.shape[1]; ++column)
    add_property("scalar_" + spec.column_names[column]);
  // MeshLab loads just one scalar, which must have this name.
  if (spec.shape[1] > PointOutput::first_result) add_property("quality");
  return header + "end_header\n";
}

/// The input's points as their files have them, if the job has read them with scaled heights.
std::unique_ptr<Source> stored_points(const OutputSpec& spec) {
  if (spec.motion ||
      std::ranges::none_of(spec.members, [](const Member& member) { return member.meaning->has_scaled_heights; }))
    return nullptr;
  const auto files =
      std::make_shared<SourceFiles>(SourceFiles{{spec.members.begin(), spec.members.end()}, spec.input->options});
  files->options.scales_heights = false;
  return joined(spec.path, files);
}

template <class T>
class PlyOutput final : public PointOutput {
 public:
  explicit PlyOutput(const OutputSpec& spec)
      : PointOutput(spec, header_for(spec, spec.shape[0])), stored_(stored_points(spec)) {}

  Index staged_size() const override { return std::ssize(header()) + spec().shape[0] * vertex_bytes(); }

  bool converts() const override { return true; }
  bool needs_conversion(const File& staged) const override { return staged.read_up_to(0, 1)[0] == has_gaps; }

  std::unique_ptr<Source> staged_values(File staged) const override {
    return packed_source(std::move(staged), std::ssize(header()), spec().dtype, {spec().shape[0], properties()});
  }

  void convert(const Source& values, Appender& file) const override {
    const Index step = ceil_div(piece_bytes, vertex_bytes());
    const auto vertices_of = [&](Range rows) {
      std::vector<std::byte> table(values.elements_of(rows).size() * sizeof(T));
      values.read(values.elements_of(rows), table.data());
      std::string vertices(rows.size() * vertex_bytes(), '\0');
      vertices.resize(vertex_bytes() * encode(table.data(), rows.size(), values.shape()[1], vertices.data()));
      return vertices;
    };
    const Team& team = file.team();
    const Range own = balanced_part(values.row_count(), team.size, team.rank);
    std::atomic<Index> bytes = 0;
    parallel_for(team.threads, own.size(), step, [&](Range some, int /*thread*/) {
      bytes += std::ssize(vertices_of({own.begin + some.begin, own.begin + some.end}));
    });
    const std::vector<Index> counts = team.join({bytes / vertex_bytes()});
    file.append(header_for(spec(), std::reduce(counts.begin(), counts.end())));
    file.append_each(values.row_count(), step, vertices_of);
  }

 private:
  Index properties() const { return first_result + 2 * result_count() + (result_count() > 0); }
  Index vertex_bytes() const { return properties() * Index{sizeof(T)}; }

  /// Makes vertices of the finite ones among `count` rows that lie `pitch` values apart, and returns their number.
  Index encode(const std::byte* values, Index count, Index pitch, char* vertices) const {
    const Index results = result_count();
    auto* next = reinterpret_cast<std::byte*>(vertices);
    Index kept = 0;
    for (const char* row = reinterpret_cast<const char*>(values); count-- > 0; row += pitch * sizeof(T)) {
      const std::array point{load<T>(row), load<T>(row + sizeof(T)), load<T>(row + 2 * sizeof(T))};
      if (!std::isfinite(point[0]) || !std::isfinite(point[1]) || !std::isfinite(point[2])) continue;
      std::byte* scalars = store(next, point);
      for (Index result = 0; result < results; ++result) {
        const T value = viewable(load<T>(row + (first_result + result) * sizeof(T)));
        store(scalars + result * sizeof(T), value);
        store(scalars + (results + result) * sizeof(T), value);
      }
      next =
          results == 0 ? scalars : store(scalars + 2 * results * sizeof(T), load<T>(reinterpret_cast<char*>(scalars)));
      ++kept;
    }
    return kept;
  }

  std::vector<std::byte> with_stored_points(Range rows, const std::byte* values) const {
    const Index row_bytes = spec().column_count() * Index{sizeof(T)}, width = stored_->shape()[1];
    std::vector<std::byte> table(values, values + rows.size() * row_bytes);
    std::vector<T> points(rows.size() * width);
    stored_->read(stored_->elements_of(rows), reinterpret_cast<std::byte*>(points.data()));
    for (Index row = 0; row < rows.size(); ++row) {
      std::memcpy(&table[row * row_bytes], &points[row * width], std::min(width, first_result) * sizeof(T));
    }
    return table;
  }

  void write_rows(Index start, Range rows, const std::byte* values, const Put& put) const override {
    const Index columns = spec().column_count();
    const Index step = std::min(rows.size(), ceil_div(piece_bytes, vertex_bytes()));
    const auto vertices = std::make_unique_for_overwrite<char[]>(step * vertex_bytes());
    for (Index row = rows.begin; row < rows.end; row += step, values += step * columns * sizeof(T)) {
      const Index count = std::min(step, rows.end - row);
      const std::vector<std::byte> restored =
          stored_ ? with_stored_points({row, row + count}, values) : std::vector<std::byte>();
      const Index kept = encode(stored_ ? restored.data() : values, count, columns, vertices.get());
      for (Index gap = kept; gap < count; ++gap) {
        store(reinterpret_cast<std::byte*>(vertices.get()) + gap * vertex_bytes(), quiet_nan<T>());
      }
      put(start + row * vertex_bytes(), vertices.get(), count * vertex_bytes());
      if (kept < count) put(0, &has_gaps, 1);
    }
  }

  void write_value(Index start, Index row, Index column, const std::byte* stored, const Put& put) const override {
    T value = viewable(load<T>(reinterpret_cast<const char*>(stored)));
    if (stored_ && column < std::min(stored_->shape()[1], first_result)) {
      const Index element = row * stored_->shape()[1] + column;
      stored_->read({element, element + 1}, reinterpret_cast<std::byte*>(&value));
    }
    const auto put_at = [&](Index property) {
      put(start + row * vertex_bytes() + property * Index{sizeof(T)}, &value, sizeof(T));
    };
    put_at(column);
    if (column >= first_result) put_at(column + result_count());
    if (column == first_result) put_at(properties() - 1);
    if (column < first_result && std::isnan(value)) put(0, &has_gaps, 1);
  }

  /// Only LAS is scaled, so it is float64, and T is too.
  std::unique_ptr<Source> stored_;
};

}  // namespace

std::unique_ptr<OutputFormat> ply_output(OutputSpec spec) {  // NOLINT(performance-unnecessary-value-param): as all are
  PointOutput::require_points(spec, "PLY");
  if (spec.dtype == DType::float32) return std::make_unique<PlyOutput<float>>(spec);
  return std::make_unique<PlyOutput<double>>(spec);
}

}  // namespace rankfold::io
