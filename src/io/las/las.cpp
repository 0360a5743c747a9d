#include "io/las/las.hpp"

#include "core/error.hpp"
#include "io/las/header.hpp"

namespace rankfold::io {
namespace {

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
  const LasColumns columns(header, options,
                           options.scales_heights && !options.ignore_metadata ? header.system.height_scale() : 1, path);
  std::unique_ptr<Source> points = open_points(std::move(file), header, columns, options);
  points->meaning() = {.system = header.system,
                       .has_classes = true,
                       .is_las_1_0 = header.minor_version == 0,
                       .has_scaled_heights = columns.scales_heights()};
  return points;
}

Description describe_las(const std::string& path) {
  const File file = File::open_input(path);
  const std::string wkt = LasRecords(file, LasHeader::of(file).records).wkt;
  if (wkt.empty()) return {};
  return {.file_attributes = {{"crs_wkt", Attribute::of(wkt.substr(0, wkt.find('\0')))}}};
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
