#include <mutex>

#include "core/error.hpp"
#include "io/arrays/raw.hpp"
#include "io/las/formats.hpp"
#include "io/las/las.hpp"
#include "io/las/laz/writer.hpp"
#include "io/las/moving.hpp"
#include "io/output/point_output.hpp"

namespace rankfold::io {
namespace {

/// Staged records of one size that end in the results.
class RecordOutput : public PointOutput {
 public:
  explicit RecordOutput(OutputSpec spec) : PointOutput(std::move(spec)) {
    Index rows = 0;
    for (const Member& member : this->spec().members) ends_.push_back(rows += member.row_count());
  }

  std::vector<std::string> notices() const override { return las_header(is_compressed()).notices(); }

 protected:
  bool is_compressed() const { return extension_of(spec().path) == ".laz"; }
  LasOutputHeader las_header(bool compressed) const { return {spec(), compressed, widens()}; }
  Index result_bytes() const { return result_count() * size_of(spec().dtype); }

  /// Puts the input's records of `rows` at the starts of records of `size` bytes.
  void read_input(Range rows, Index size, char* records) const {
    for (auto end = std::ranges::upper_bound(ends_, rows.begin); !rows.empty(); ++end) {
      const Member& member = spec().members[end - ends_.begin()];
      const Index first = *end - member.row_count(), count = std::min(rows.end, *end) - rows.begin;
      if (count == 0) continue;
      const File file = File::open_input(member.path);
      if (file.state() != member.state) reject_changed_file(member.path);
      const int format = widens() ? LasHeader::of(file).point_format : 0;
      const Index copied = size - result_bytes(), extra_bytes = copied - las_formats[widened(format)].size;
      read_las_records(file, {rows.begin - first, rows.begin - first + count},
                       widens() ? las_formats[format].size + extra_bytes : copied, size, records);
      for (Index row = 0; widens() && row < count; ++row)
        widen_record(records + row * size, format, extra_bytes, member.meaning->is_las_1_0);
      records += count * size;
      rows.begin += count;
    }
  }

  /// The size of a staged record.
  virtual Index record_size() const = 0;

 private:
  bool widens() const {
    std::call_once(looked_, [&] { widens_ = std::ranges::any_of(spec().members, has_wide_classes); });
    return widens_;
  }

  void write_rows(Index start, Range rows, const std::byte* values, const Put& put) const override {
    const Index size = record_size(), width = size_of(spec().dtype);
    if (size == 0) return;
    std::vector<std::byte> records(rows.size() * size);
    if (size > result_bytes()) read_input(rows, size, reinterpret_cast<char*>(records.data()));
    for (Index row = 0; row < rows.size(); ++row) {
      copy_results(values + (row * spec().column_count() + first_result) * width,
                   &records[(row + 1) * size - result_bytes()]);
    }
    put(start + rows.begin * size, records.data(), std::ssize(records));
  }

  void write_value(Index start, Index row, Index column, const std::byte* value, const Put& put) const override {
    const Index size = record_size(), copied = size - result_bytes();
    if (column == 0 && copied > 0) {
      std::vector<char> record(size);
      read_input({row, row + 1}, size, record.data());
      put(start + row * size, record.data(), copied);
    }
    if (column < first_result) return;
    const double result = viewable(load<double>(reinterpret_cast<const char*>(value)));
    put(start + row * size + copied + (column - first_result) * Index{sizeof(result)}, &result, sizeof(result));
  }

  void copy_results(const std::byte* values, std::byte* destination) const {
    for (Index result = 0; result < result_count(); ++result, values += sizeof(double)) {
      destination = store(destination, viewable(load<double>(reinterpret_cast<const char*>(values))));
    }
  }

  /// The row after each member's last.
  std::vector<Index> ends_;
  mutable std::once_flag looked_;
  mutable bool widens_ = false;
};

class LasOutput final : public RecordOutput {
 public:
  using RecordOutput::RecordOutput;

  Index staged_size() const override { return points_end() + sizes().tail; }
  Index find_values(const std::string& /*path*/) const override { return sizes().head; }

  Index lay_out(const Draft& draft) const override {
    LasOutputHeader header = las_header(false);
    header.include_others();
    Index end = points_end();
    draft.file.write(0, header.head(end));
    header.copy_tail(
        [&](std::string_view piece) { draft.file.write(std::exchange(end, end + std::ssize(piece)), piece); });
    return end;
  }

 private:
  struct Sizes {
    Index head = 0;
    Index record = 0;
    Index tail = 0;
  };

  /// Of many outputs, a rank looks only at the inputs of those that it writes.
  Sizes sizes() const {
    const std::lock_guard lock(mutex_);
    if (sizes_.record == 0) {
      const LasOutputHeader header = las_header(false);
      sizes_ = {std::ssize(header.head(0)), header.record_size(), header.tail_size()};
    }
    return sizes_;
  }

  Index record_size() const override { return sizes().record; }
  Index points_end() const { return sizes().head + spec().shape[0] * sizes().record; }

  mutable std::mutex mutex_;
  mutable Sizes sizes_;
};

/// Only the results are staged. The records are copied at the end, as they are compressed or moved.
class LateOutput final : public RecordOutput {
 public:
  using RecordOutput::RecordOutput;

  Index staged_size() const override { return spec().shape[0] * result_bytes(); }

  Index lay_out(const Draft& /*draft*/) const override {
    las_header(false).include_others();  // so that a fault shows before the work
    return staged_size();
  }

  bool converts() const override { return true; }

  std::unique_ptr<Source> staged_values(File staged) const override {
    return packed_source(std::move(staged), 0, spec().dtype, {spec().shape[0], result_count()});
  }

  void convert(const Source& results, Appender& file) const override {
    LasOutputHeader header = las_header(is_compressed());
    if (file.team().rank == 0 || spec().motion) header.include_others();
    file.append(header.head(0));
    const Index size = header.record_size();
    std::optional<LasMover> mover;
    if (spec().motion) mover.emplace(spec(), header.model());
    const auto records_of = [&](Range rows) {
      std::string records(rows.size() * size, '\0');
      read_input(rows, size, records.data());
      if (mover) mover->move(records, size);
      if (result_count() == 0) return records;
      std::vector<std::byte> values(rows.size() * result_bytes());
      results.read(results.elements_of(rows), values.data());
      for (Index row = 0; row < rows.size(); ++row) {
        std::memcpy(&records[(row + 1) * size - result_bytes()], &values[row * result_bytes()], result_bytes());
      }
      return records;
    };
    if (is_compressed()) append_laz_points(file, spec().shape[0], header.point_format(), size, spec().path, records_of);
    if (!is_compressed()) file.append_each(spec().shape[0], ceil_div(mebibyte, size), records_of);
    if (mover) mover->describe(header, file.team());
    file.amend(0, header.head(file.size()));
    header.copy_tail([&](std::string_view piece) { file.append(piece); });
  }

 private:
  Index record_size() const override { return result_bytes(); }
};

}  // namespace

std::unique_ptr<OutputFormat> las_output(OutputSpec spec) {
  const bool compressed = extension_of(spec.path) == ".laz";
  PointOutput::require_points(spec, compressed ? "LAZ" : "LAS");
  if (spec.members.empty() || spec.dtype != DType::float64 || row_count_of(spec.members) != spec.shape[0]) {
    throw InputError(
        "{}: a LAS or LAZ output copies the records of LAS or LAZ inputs, and these points have none; use .ply",
        spec.path);
  }
  if (!compressed && !spec.motion) return std::make_unique<LasOutput>(std::move(spec));
  if (compressed && !std::in_range<std::uint32_t>(spec.shape[0])) {
    throw InputError("{}: LASzip can find only the first 2^32 points of a file; use .las, or {{stem}}", spec.path);
  }
  return std::make_unique<LateOutput>(std::move(spec));
}

}  // namespace rankfold::io
