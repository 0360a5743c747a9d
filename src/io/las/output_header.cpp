#include "io/las/output_header.hpp"

#include "core/error.hpp"
#include "io/las/formats.hpp"
#include "io/las/laz/writer.hpp"
#include "io/output/point_output.hpp"

namespace rankfold::io {
namespace {

using namespace las;
using namespace las::extra;

constexpr std::uint16_t waveform_record = 65535;
constexpr int gps_time_bit = 0x01;  // of the encoding

template <class T>
void put(std::string& bytes, Index at, const T& value) {
  bytes.replace(at, sizeof(T), bytes_of_value(value));
}

std::string padded(std::string_view text, std::size_t size) {
  std::string field(text.substr(0, size));
  field.resize(size);
  return field;
}

/// Records that describe how the input's points lie in its file, or that are written anew.
bool is_outdated(const LasRecord& record, bool joins_files) {
  constexpr int spatial_index = 30;
  return record.user == "laszip encoded" || record.user == "copc" || record.describes_extra_bytes() ||
         (record.user == "LAStools" && (joins_files || record.id == spatial_index));
}

std::array<std::uint64_t, 15> returns_of(const LasHeader& header) {
  auto returns = load<std::array<std::uint64_t, 15>>(&header.bytes[at_returns]);
  if (std::ranges::any_of(returns, [](std::uint64_t count) { return count > 0; })) return returns;
  std::ranges::copy(load<std::array<std::uint32_t, 5>>(&header.bytes[at_legacy_returns]), returns.begin());
  return returns;
}

/// The descriptions of extra bytes without their least and greatest values, which are each file's own.
std::string without_ranges(std::string descriptions) {
  for (std::size_t at = 0; at + description_bytes <= descriptions.size(); at += description_bytes) {
    if (descriptions[at + at_type] == 0) continue;  // its options are a size
    descriptions[at + at_options] = static_cast<char>(descriptions[at + at_options] & ~has_range);
    std::fill(&descriptions[at + at_range], &descriptions[at + at_extra_scale], '\0');
  }
  return descriptions;
}

/// What keeps the records of two files from lying in one, if anything does.
const char* disagreement(const LasHeader& first, const LasHeader& second) {
  if (first.point_format != second.point_format || first.record_size != second.record_size) return "point format";
  if (first.scale != second.scale) return "scale";
  if (first.offset != second.offset) return "offset";
  if (without_ranges(first.extra_bytes) != without_ranges(second.extra_bytes)) return "extra bytes";
  if (first.system.contradicts(second.system) || first.system.is_named_otherwise(second.system))
    return "coordinate system";
  if (first.system.declares_units() && second.system.declares_units() &&
      first.system.height_scale() != second.system.height_scale())
    return "unit of height";
  if (first.bytes.compare(at_time_offset, 2, second.bytes, at_time_offset, 2) != 0) return "offset of times";
  const LasFormat& format = las_formats[first.point_format];
  if (format.at_time && ((first.bytes[at_encoding] ^ second.bytes[at_encoding]) & gps_time_bit)) return "kind of time";
  return format.at_waveform ? "waveforms" : nullptr;
}

File open_las_member(const Member& member, const OutputSpec& spec) {
  member.require_unchanged();
  if (!spec.input->options.raw_dtype && holds_las(member.path)) return File::open_input(member.path);
  throw InputError("{}: a LAS or LAZ output copies the records of LAS or LAZ inputs, and {} is not one; use .ply",
                   spec.path, member.path);
}

}  // namespace

LasOutputHeader::LasOutputHeader(const OutputSpec& spec, bool compressed, bool widens)
    : spec_(spec),
      file_(open_las_member(model_of(spec.members), spec)),
      model_(LasHeader::of(file_)),
      compressed_(compressed),
      point_format_(widens ? widened(model_.point_format) : model_.point_format),
      returns_(returns_of(model_)) {
  const Member& model = model_of(spec.members);
  const bool joins_files =
      std::ranges::any_of(spec.members, [&](const Member& other) { return &other != &model && other.row_count() > 0; });
  for (const LasRecord& record : model_.records) {
    if (is_outdated(record, joins_files)) continue;
    if (record.is_extended) {
      tail_.push_back(record);
      continue;
    }
    records_ += file_.read_up_to(record.whole.begin, record.whole.size());
    ++record_count_;
  }
  if (widens) {
    if (model_.point_format > 3)
      throw InputError("{}: LAS 1.0 has no point format {}; use .ply", file_.name(), model_.point_format);
    notices_.push_back(
        fmt::format("{}: its point format is {}, since no earlier one holds the input's classes above 31", spec.path,
                    point_format_));
  }
  if (joins_files) model_.extra_bytes = without_ranges(model_.extra_bytes);
  describe_results();
  if (compressed) add_record("laszip encoded", 22204, laz_description(point_format(), record_size_, spec.path));
}

void LasOutputHeader::add_record(std::string_view user, std::uint16_t id, std::string_view contents) {
  if (!std::in_range<std::uint16_t>(contents.size())) {
    throw InputError("{}: LAS cannot describe so many extra bytes; use .ply", spec_.path);
  }
  records_ += bytes_of_value(std::uint16_t{0}) + padded(user, 16) + bytes_of_value(id) +
              bytes_of_value(static_cast<std::uint16_t>(contents.size())) + padded("", 32);
  records_ += contents;
  ++record_count_;
}

void LasOutputHeader::describe_results() {
  const ExtraBytes earlier = extra_bytes_of(model_);
  std::string descriptions = model_.extra_bytes.substr(0, earlier.count * description_bytes);
  const auto add = [&](int type, Index options, std::string_view name) {
    std::string description(description_bytes, '\0');
    description[at_type] = static_cast<char>(type);
    description[at_options] = static_cast<char>(options);
    descriptions += description.replace(at_name, name_bytes, padded(name, name_bytes));
  };
  const auto place_of = [&](const std::string& name) {
    std::size_t at = at_name;
    while (at < descriptions.size() && descriptions.c_str() + at != name) at += description_bytes;
    return at;
  };
  const auto free_name = [&](const std::string& name) {
    for (int number = 1;; ++number) {
      std::string numbered = fmt::format("{}_{}", name, number);
      if (place_of(numbered) >= descriptions.size()) return numbered;
    }
  };

  // Bytes that nothing describes must be passed over to reach the results. laspy takes a count above 7 for flags.
  constexpr Index most_undescribed = 7, most_descriptions = 0xFFFF / description_bytes;
  if (model_.record_size - earlier.end > most_undescribed * most_descriptions)
    throw InputError("{}: the input's points have too many extra bytes to describe; use .ply", file_.name());
  for (Index at = earlier.end; at < model_.record_size; at += most_undescribed) {
    add(0, std::min(most_undescribed, model_.record_size - at), free_name("undescribed"));
  }
  record_size_ = model_.record_size + las_formats[point_format_].size - las_formats[model_.point_format].size;
  for (const std::string& name : std::span(spec_.column_names).subspan(PointOutput::first_result)) {
    if (const std::size_t at = place_of(name); at < descriptions.size()) {
      const std::string renamed = free_name(name);
      descriptions.replace(at, name_bytes, padded(renamed, name_bytes));
      notices_.push_back(fmt::format("{}: already has the field {}, which is kept as {}", file_.name(), name, renamed));
    }
    add(static_cast<int>(std::ranges::find(types, spec_.dtype) - types.begin()) + 1, 0, name);
    record_size_ += size_of(spec_.dtype);
  }
  if (!std::in_range<std::uint16_t>(record_size_)) {
    throw InputError("{}: the records of {} have no room for more bytes; use .ply", spec_.path, file_.name());
  }
  if (!descriptions.empty()) add_record("LASF_Spec", 4, descriptions);
}

void LasOutputHeader::include_others() {
  const Member* model = &model_of(spec_.members);
  auto bounds = load<std::array<double, 6>>(&model_.bytes[at_bounds]);
  for (const Member& member : spec_.members) {
    if (&member == model || member.row_count() == 0) continue;
    const LasHeader other = LasHeader::of(open_las_member(member, spec_));
    if (const char* difference = disagreement(model_, other)) {
      throw InputError("{}: {} and {} differ in their {}; write a file for each, as with out/{{stem}}{}", spec_.path,
                       file_.name(), member.path, difference, extension_of(spec_.path));
    }
    std::ranges::transform(returns_, returns_of(other), returns_.begin(), std::plus());
    const auto others = load<std::array<double, 6>>(&other.bytes[at_bounds]);
    for (std::size_t i = 0; i < bounds.size(); ++i) {  // each axis's greatest, then its least
      bounds[i] = i % 2 == 0 ? std::max(bounds[i], others[i]) : std::min(bounds[i], others[i]);
    }
    const auto times = load<std::array<double, 2>>(&model_.bytes[at_times]),
               more = load<std::array<double, 2>>(&other.bytes[at_times]);
    put(model_.bytes, at_times, std::array{std::max(times[0], more[0]), std::min(times[1], more[1])});
    if (other.bytes.compare(at_source, 2, model_.bytes, at_source, 2) != 0)
      put(model_.bytes, at_source, std::uint16_t{0});
  }
  put(model_.bytes, at_bounds, bounds);
}

void LasOutputHeader::place(const std::array<double, 3>& offset, const LasBounds& bounds) {
  put(model_.bytes, at_offset, offset);
  put(model_.bytes, at_bounds, bounds);
}

std::string LasOutputHeader::head(Index points_end) const {
  std::string bytes = model_.bytes.substr(0, model_.minor_version == 5 ? longest_header : at_times);
  bytes[at_version + 1] = static_cast<char>(std::max(model_.minor_version, 4));
  if (point_format_ != model_.point_format) bytes[at_encoding] |= wkt_bit;  // which those formats must have
  bytes.replace(at_software, 32, padded("rankfold", 32));
  put(bytes, at_header_size, static_cast<std::uint16_t>(bytes.size()));
  put(bytes, at_data_offset, static_cast<std::uint32_t>(bytes.size() + records_.size()));
  put(bytes, at_record_count, record_count_);
  bytes[at_point_format] = static_cast<char>(point_format() | (compressed_ ? compressed_bit : 0));
  put(bytes, at_record_size, static_cast<std::uint16_t>(record_size_));

  const Index count = spec_.shape[0];
  std::array<std::uint32_t, 6> legacy_counts{};
  if (!las_formats[point_format()].is_extended && std::in_range<std::uint32_t>(count)) {
    legacy_counts[0] = count;
    std::copy_n(returns_.begin(), legacy_counts.size() - 1, legacy_counts.begin() + 1);
  }
  put(bytes, at_legacy_count, legacy_counts);
  put(bytes, at_count, count);
  put(bytes, at_returns, returns_);

  put(bytes, at_extended_records, tail_.empty() ? 0 : points_end);
  put(bytes, at_extended_record_count, static_cast<std::uint32_t>(tail_.size()));
  put(bytes, at_waveforms, Index{0});
  for (const LasRecord& record : tail_) {
    if (record.user == "LASF_Spec" && record.id == waveform_record) put(bytes, at_waveforms, points_end);
    points_end += record.whole.size();
  }
  return bytes + records_;
}

Index LasOutputHeader::tail_size() const {
  Index size = 0;
  for (const LasRecord& record : tail_) size += record.whole.size();
  return size;
}

void LasOutputHeader::copy_tail(const std::function<void(std::string_view)>& take) const {
  for (const LasRecord& record : tail_) {
    for (Index at = record.whole.begin; at < record.whole.end; at += mebibyte) {
      take(file_.read_up_to(at, std::min(mebibyte, record.whole.end - at)));
    }
  }
}

}  // namespace rankfold::io
