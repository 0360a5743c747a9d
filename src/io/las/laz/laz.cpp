#include "core/error.hpp"
#include "io/las/las.hpp"

#if RANKFOLD_WITH_LASZIP

#include "core/python_host.hpp"
#include "io/columns.hpp"
#include "io/helpers/embedded_file.hpp"
#include "io/helpers/helper_pool.hpp"
#include "io/las/laz/protocol.hpp"
#include "io/lines/cells.hpp"

// The executable of helper_main.cpp, carried here so that there is none to install or find.
RANKFOLD_EMBED_FILE(rankfold_laz_helper, RANKFOLD_LAZ_HELPER);

namespace rankfold::io {
namespace {

constexpr Index shortest_step = 10 * laz::chunk_points;

constexpr const char* title = "rankfold-laz";

/// Damage can crash LASzip, so it runs in a process of its own.
std::unique_ptr<HelperProcess> start_laszip(const File& file) {
  static const std::string bundled = brought_by_python({"rankfold/lib/liblaszip"});
  return std::make_unique<HelperProcess>(
      title, std::string_view(rankfold_laz_helper_begin, rankfold_laz_helper_end),
      std::vector<std::string>{title, bundled.empty() ? RANKFOLD_LASZIP_LIBRARY : bundled}, file);
}

/// Speaks to such a process. After a failure, that cannot be used again.
class Laszip {
 public:
  Laszip(const HelperProcess& process, const std::string& path) : process_(process), path_(path) {}

  void send(const laz::Request& request, std::string_view records = {}) const {
    process_.send(std::as_bytes(std::span(&request, 1)));
    process_.send(std::as_bytes(std::span(records)));
  }

  template <class T>
  void receive(std::span<T> values) const {
    if (process_.receive(std::as_writable_bytes(values))) return;
    throw RunError("{}: the process that runs LASzip ended early; it may have been killed for lack of memory", path_);
  }

  laz::Reply reply() const {
    laz::Reply reply;
    receive(std::span(&reply, 1));
    reply.message.back() = '\0';
    if (reply.outcome != laz::Outcome::no_library) return reply;
    throw RunError("{}: LAZ needs LASzip: {}; install it", path_, printable(reply.message.data()));
  }

  void read(const laz::Request& request, const std::function<void(std::string_view records)>& take) const {
    send(request);
    std::string records;
    const Index end = request.first + request.count;
    for (Index row = request.first, count = 0; row < end; row += count) {
      count = std::min<Index>(end - row, request.most_points_a_reply());
      records.resize(count * request.bytes_a_point);
      expect_points({row, row + count});
      receive(std::span(records));
      take(records);
    }
  }

  void read(Range rows, const LasColumns& columns, std::byte* destination) const {
    const auto size = static_cast<std::uint16_t>(columns.bytes_needed());
    read(
        {rows.begin, rows.size(), size, static_cast<std::uint16_t>(columns.point_format()), !columns.are_coordinates()},
        [&](std::string_view records) { destination = columns.write(records, size, destination); });
  }

 private:
  void expect_points(Range rows) const {
    const laz::Reply reply = this->reply();
    if (reply.outcome == laz::Outcome::points && reply.points == rows.size()) return;
    switch (reply.outcome) {
      case laz::Outcome::not_compressed:
        throw InputError("{}: is marked as LAZ, but does not say how it was compressed", path_);
      case laz::Outcome::refused:
        throw InputError("{}: the LAZ data is cut short, damaged, or of a kind that LASzip lacks: {}", path_,
                         printable(reply.message.data()));
      default:
        throw InputError("{}: the LAZ data is damaged, at or before point {}", path_, rows.end - 1);
    }
  }

  const HelperProcess& process_;
  const std::string& path_;
};

class LazPoints final : public RowSource {
 public:
  LazPoints(const std::string& path, Index count, const LasColumns& columns, std::shared_ptr<HelperPool> pool)
      : RowSource(path, DType::float64, table_shape(count, columns.count())),
        file_(File::open_input(path)),
        columns_(columns),
        pool_(std::move(pool)) {
    check_last_point();
  }

 private:
  /// The size alone cannot show that the file is whole. A seek past its end fails only after trying every point up to
  /// there, which for a damaged count takes hours, so the last point is approached in steps.
  void check_last_point() const {
    const Index last = shape()[0] - 1;
    const auto process = start_laszip(file_);
    std::vector<std::byte> point(row_bytes());
    Index row = 0;
    do {
      row = std::min(last, round_up(row + std::max(row / 8, shortest_step), laz::chunk_points));
      Laszip(*process, file_.name()).read({row, row + 1}, columns_, point.data());
    } while (row < last);
  }

  void read_rows(Range rows, std::byte* destination) const override {
    // Seeking decodes from the start of a chunk.
    auto process = pool_->take(title, file_.name(), rows.begin, false).process;
    if (!process) process = start_laszip(file_);
    Laszip(*process, file_.name()).read(rows, columns_, destination);
    pool_->give_back({std::move(process), file_.name(), rows.end});
  }

  File file_;
  LasColumns columns_;
  std::shared_ptr<HelperPool> pool_;
};

}  // namespace

std::unique_ptr<Source> compressed_las_points(const std::string& path, Index count, const LasColumns& columns,
                                              const ReadOptions& options) {
  if (count > std::numeric_limits<std::uint32_t>::max()) {
    throw InputError("{}: has {} points, and LASzip can find only the first 2^32; split the file", path, count);
  }
  return std::make_unique<LazPoints>(path, count, columns, HelperPool::of(options));
}

void read_compressed_las_records(const File& file, Range rows, int point_format, Index size,
                                 const std::function<void(std::string_view records)>& take) {
  Laszip(*start_laszip(file), file.name())
      .read({rows.begin, rows.size(), static_cast<std::uint16_t>(size), static_cast<std::uint16_t>(point_format), 1},
            take);
}

File compressed_las_file(std::string_view records, int point_format, Index size, const std::string& path) {
  File file = File::in_memory("rankfold-laz-chunk", {});
  const auto process = start_laszip(file);
  const Laszip laszip(*process, path);
  laszip.send(
      {0, std::ssize(records) / size, static_cast<std::uint16_t>(size), static_cast<std::uint16_t>(point_format), 1, 1},
      records);
  const laz::Reply reply = laszip.reply();
  if (reply.outcome == laz::Outcome::points) return file;
  throw RunError("{}: LASzip cannot compress these points: {}; use .las", path, printable(reply.message.data()));
}

}  // namespace rankfold::io

#else

namespace rankfold::io {

namespace {

[[noreturn]] void reject_absent_laszip(const std::string& path) {
  throw InputError(
      "{}: LAZ needs LASzip, which this build lacks; install liblaszip-dev, or conda-forge's laszip with LASzip_ROOT "
      "set to its folder, and build again",
      path);
}

}  // namespace

std::unique_ptr<Source> compressed_las_points(const std::string& path, Index /*count*/, const LasColumns& /*columns*/,
                                              const ReadOptions& /*options*/) {
  reject_absent_laszip(path);
}

void read_compressed_las_records(const File& file, Range /*rows*/, int /*point_format*/, Index /*size*/,
                                 const std::function<void(std::string_view records)>& /*take*/) {
  reject_absent_laszip(file.name());
}

File compressed_las_file(std::string_view /*records*/, int /*point_format*/, Index /*size*/, const std::string& path) {
  reject_absent_laszip(path);
}

}  // namespace rankfold::io

#endif
