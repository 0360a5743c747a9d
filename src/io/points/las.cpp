#include "io/points/las.hpp"

#include <cmath>

#include "core/error.hpp"
#include "io/points/las_header.hpp"

namespace rankfold::io {
namespace {

/// Far more than the two kinds of foot differ by.
constexpr double unit_tolerance = 1e-4;

class LasPoints final : public RecordSource {
 public:
  LasPoints(File file, const Records& records, const LasColumns& columns)
      : RecordSource(std::move(file), records, DType::float64, columns.count()), columns_(columns) {}

 private:
  void decode(const char* bytes, Range rows, std::byte* destination) const override {
    columns_.write(std::string_view(bytes, rows.size() * record_size()), record_size(), destination);
  }

  LasColumns columns_;
};

/// Points of either form, with what their header declares.
class DeclaredPoints final : public Source {
 public:
  DeclaredPoints(std::unique_ptr<Source> points, std::string system, std::vector<std::string> notices)
      : Source(points->name(), points->dtype(), points->shape()),
        points_(std::move(points)),
        system_(std::move(system)),
        notices_(std::move(notices)) {}

  void read(Range elements, std::byte* destination) const override { points_->read(elements, destination); }
  std::vector<std::string> notices() const override { return notices_; }
  std::string coordinate_system() const override { return system_; }

 private:
  std::unique_ptr<Source> points_;
  std::string system_;
  std::vector<std::string> notices_;
};

std::vector<std::string> doubts_about_distances(const CoordinateSystem& system, bool has_heights,
                                                const std::string& path) {
  if (system.in_degrees) {
    return {path + ": x and y are degrees, which are measured as if they were lengths; project the points first"};
  }
  if (!has_heights || !(system.plan_unit > 0 && system.height_unit > 0)) return {};
  const double z_scale = system.height_unit / system.plan_unit;
  if (std::abs(z_scale - 1) < unit_tolerance) return {};
  return {fmt::format("{}: its unit of height is {:.7g} m, and that of x and y {:.7g} m; true distances need {}", path,
                      system.height_unit, system.plan_unit, mention("z-scale", fmt::format("{:.7g}", z_scale)))};
}

std::unique_ptr<Source> open_points(File file, const LasHeader& header, const LasColumns& columns,
                                    const ReadOptions& options) {
  const std::string path = file.name();
  if (header.compressed && header.points.count > 0)
    return compressed_las_points(path, header.points.count, columns, options);
  const Index end = header.points.end_in(file, "points");
  // A writer fills in the count last. Before version 1.3, nothing else may follow the points.
  if (header.points.count == 0 && header.minor_version < 3 && !header.compressed &&
      file.size() - end >= header.points.size) {
    throw InputError("{}: the LAS header counts no points, yet records follow; write the file again", path);
  }
  return std::make_unique<LasPoints>(std::move(file), header.points, columns);
}

}  // namespace

std::unique_ptr<Source> open_las(const std::string& path, const ReadOptions& options) {
  File file = File::open_input(path);
  const LasHeader header = LasHeader::of(file);
  const LasColumns columns(header, options, path);
  std::vector<std::string> notices;
  if (options.points) notices = doubts_about_distances(header.system, columns.has_heights(), path);
  return std::make_unique<DeclaredPoints>(open_points(std::move(file), header, columns, options), header.system.name,
                                          std::move(notices));
}

void read_las_records(const File& file, Range rows, Index size, Index pitch, char* destination) {
  const LasHeader header = LasHeader::of(file);
  if (header.record_size != size) reject_changed_file(file.name());
  const auto take = [&](std::string_view records) {
    for (; !records.empty(); records.remove_prefix(size), destination += pitch) records.copy(destination, size);
  };
  if (header.compressed) return read_compressed_las_records(file, rows, header.point_format, size, take);
  const Index step = ceil_div(256 * kibibyte, size);
  for (Index row = rows.begin; row < rows.end; row += step) {
    std::string records(std::min(step, rows.end - row) * size, '\0');
    file.read(header.points.offset + row * size, records.data(), std::ssize(records));
    take(records);
  }
}

}  // namespace rankfold::io
