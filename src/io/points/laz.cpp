#include "core/error.hpp"
#include "io/points/las.hpp"

#if RANKFOLD_WITH_LASZIP

#include "io/columns.hpp"
#include "io/embedded_file.hpp"
#include "io/points/helper_process.hpp"
#include "io/points/laz_protocol.hpp"
#include "io/text/cells.hpp"

// The executable of laz_helper_main.cpp, carried here so that there is none to install or find.
RANKFOLD_EMBED_FILE(rankfold_laz_helper, RANKFOLD_LAZ_HELPER);

namespace rankfold::io {
namespace {

constexpr Index shortest_step = 10 * laz::chunk_points;

/// Damage can crash LASzip, so it runs in a process of its own.
class Laszip {
 public:
  Laszip(const File& file, std::string path)
      : path_(std::move(path)), process_("rankfold-laz", {rankfold_laz_helper_begin, rankfold_laz_helper_end}, file) {}

  bool is_ours() const { return process_.is_ours(); }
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

  const std::string& path() const { return path_; }

 private:
  std::string path_;
  HelperProcess process_;
};

/// One thread's place in the compressed stream. After a failure, it cannot be used again.
class Decoder {
 public:
  explicit Decoder(const File& file) : laszip_(file, file.name()) {}

  Index position() const { return position_; }
  bool is_ours() const { return laszip_.is_ours(); }

  void read(const laz::Request& request, const std::function<void(std::string_view records)>& take) {
    laszip_.send(request);
    std::string records;
    const Index end = request.first + request.count;
    for (position_ = request.first; position_ < end;) {
      const Index count = std::min<Index>(end - position_, request.most_points_a_reply());
      records.resize(count * request.bytes_a_point);
      expect_points(count);
      laszip_.receive(std::span(records));
      take(records);
      position_ += count;
    }
  }

  void read(Range rows, const LasColumns& columns, std::byte* destination) {
    const auto size = static_cast<std::uint16_t>(columns.bytes_needed());
    read(
        {rows.begin, rows.size(), size, static_cast<std::uint16_t>(columns.point_format()), !columns.are_coordinates()},
        [&](std::string_view records) {
          for (; !records.empty(); records.remove_prefix(size))
            destination = columns.write(records.data(), destination);
        });
  }

 private:
  void expect_points(Index count) const {
    const laz::Reply reply = laszip_.reply();
    if (reply.outcome == laz::Outcome::points && reply.points == count) return;
    const std::string& path = laszip_.path();
    switch (reply.outcome) {
      case laz::Outcome::not_compressed:
        throw InputError("{}: is marked as LAZ, but does not say how it was compressed", path);
      case laz::Outcome::refused:
        throw InputError("{}: the LAZ data is cut short, damaged, or of a kind that LASzip lacks: {}", path,
                         printable(reply.message.data()));
      default:
        throw InputError("{}: the LAZ data is damaged, at or before point {}", path, position_ + count - 1);
    }
  }

  Laszip laszip_;
  Index position_ = 0;
};

class LazPoints final : public RowSource {
 public:
  LazPoints(const std::string& path, Index count, const LasColumns& columns)
      : RowSource(path, DType::float64, table_shape(count, columns.count())),
        file_(File::open_input(path)),
        columns_(columns) {
    check_last_point();
  }

 private:
  /// The size alone cannot show that the file is whole. A seek past its end fails only after trying every point up to
  /// there, which for a damaged count takes hours, so the last point is approached in steps.
  void check_last_point() const {
    const Index last = shape()[0] - 1;
    Decoder decoder(file_);
    std::vector<std::byte> point(row_bytes());
    Index row = 0;
    do {
      row = std::min(last, round_up(row + std::max(row / 8, shortest_step), laz::chunk_points));
      decoder.read({row, row + 1}, columns_, point.data());
    } while (row < last);
  }

  void read_rows(Range rows, std::byte* destination) const override {
    std::unique_ptr<Decoder> decoder = take_idle_decoder(rows.begin);
    if (!decoder) decoder = std::make_unique<Decoder>(file_);
    decoder->read(rows, columns_, destination);
    const std::lock_guard lock(mutex_);
    idle_.push_back(std::move(decoder));
  }

  /// Prefers the one that stands nearest before `row`, since seeking decodes from the start of a chunk.
  std::unique_ptr<Decoder> take_idle_decoder(Index row) const {
    const std::lock_guard lock(mutex_);
    std::erase_if(idle_, [](const auto& decoder) { return !decoder->is_ours(); });
    if (idle_.empty()) return nullptr;
    const auto distance = [&](const auto& decoder) { return static_cast<std::uint64_t>(row - decoder->position()); };
    const auto nearest = std::ranges::min_element(idle_, {}, distance);
    std::unique_ptr<Decoder> decoder = std::move(*nearest);
    idle_.erase(nearest);
    return decoder;
  }

  File file_;
  LasColumns columns_;
  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<Decoder>> idle_;
};

}  // namespace

std::unique_ptr<Source> compressed_las_points(const std::string& path, Index count, const LasColumns& columns) {
  if (count > std::numeric_limits<std::uint32_t>::max()) {
    throw InputError("{}: has {} points, and LASzip can find only the first 2^32; split the file", path, count);
  }
  return std::make_unique<LazPoints>(path, count, columns);
}

void read_compressed_las_records(const File& file, Range rows, int point_format, Index size,
                                 const std::function<void(std::string_view records)>& take) {
  Decoder(file).read(
      {rows.begin, rows.size(), static_cast<std::uint16_t>(size), static_cast<std::uint16_t>(point_format), 1}, take);
}

File compressed_las_file(std::string_view records, int point_format, Index size, const std::string& path) {
  File file = File::in_memory("rankfold-laz-chunk", {});
  const Laszip laszip(file, path);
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

std::unique_ptr<Source> compressed_las_points(const std::string& path, Index /*count*/, const LasColumns& /*columns*/) {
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
