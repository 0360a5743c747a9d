#include "io/las/columns.hpp"

#include "core/error.hpp"
#include "io/columns.hpp"
#include "io/las/formats.hpp"

namespace rankfold::io {
namespace {

constexpr Index at_z = 8;
constexpr Index after_coordinates = 12;
constexpr int low_noise = 7, high_noise = 18;

using namespace las::extra;
using LasFields = std::vector<LasField>;

LasField bits(const char* name, Index at, int mask) { return {name, at, DType::uint8, mask}; }

LasField class_field(const LasLayout& layout) {
  if (las_formats[layout.point_format].is_extended) return bits("classification", 16, 0xff);
  // From version 1.1, the older formats keep three flags in the class's byte.
  return bits("classification", 15, layout.minor_version > 0 ? 0x1f : 0xff);
}

/// Its mask is 0 in version 1.0, which has no such flag.
LasField withheld_field(const LasLayout& layout) {
  return bits("withheld", 15,
              las_formats[layout.point_format].is_extended ? 0x04
              : layout.minor_version > 0                   ? 0x80
                                                           : 0);
}

LasFields legacy_fields(const LasLayout& layout) {
  LasFields fields{bits("return_number", 14, 0x07), bits("number_of_returns", 14, 0x38),
                   bits("scan_direction_flag", 14, 0x40), bits("edge_of_flight_line", 14, 0x80), class_field(layout)};
  if (layout.minor_version > 0) {
    fields.insert(fields.end(), {bits("synthetic", 15, 0x20), bits("key_point", 15, 0x40), withheld_field(layout)});
  }
  fields.insert(fields.end(),
                {{"scan_angle", 16, DType::int8}, {"user_data", 17}, {"point_source_id", 18, DType::uint16}});
  return fields;
}

LasFields extended_fields(const LasLayout& layout) {
  return {bits("return_number", 14, 0x0f),
          bits("number_of_returns", 14, 0xf0),
          bits("synthetic", 15, 0x01),
          bits("key_point", 15, 0x02),
          withheld_field(layout),
          bits("overlap", 15, 0x08),
          bits("scanner_channel", 15, 0x30),
          bits("scan_direction_flag", 15, 0x40),
          bits("edge_of_flight_line", 15, 0x80),
          class_field(layout),
          {"user_data", 17},
          {"scan_angle", 18, DType::int16, 0, degrees_per_scan_step},
          {"point_source_id", 20, DType::uint16}};
}

/// The `element`th value of the extra bytes that `description` describes.
LasField extra_field(const char* description, DType dtype, int element, bool stored) {
  const char* name = description + at_name;
  LasField field{.name = {name, std::find(name, name + name_bytes, '\0')}, .dtype = dtype};
  const int options = stored ? 0 : description[at_options];
  const char* slot = description + element * sizeof(double);
  if (options & has_scale) field.scale = load<double>(slot + at_extra_scale);
  if (options & has_offset) field.offset = load<double>(slot + at_extra_offset);
  if (!(options & has_missing)) return field;
  // It is widened to 64 bits, whatever the field's own type.
  const char* missing = slot + at_missing;
  if (!is_float(dtype)) {
    field.missing = is_unsigned(dtype) ? static_cast<double>(load<std::uint64_t>(missing))
                                       : static_cast<double>(load<std::int64_t>(missing));
  } else {
    field.missing = dtype == DType::float32 ? static_cast<float>(load<double>(missing)) : load<double>(missing);
  }
  return field;
}

LasFields all_fields(const LasLayout& layout, bool stored) {
  const LasFormat& format = las_formats[layout.point_format];
  LasFields fields;
  for (int axis = 0; axis < 3; ++axis) {
    fields.push_back({std::string(1, "xyz"[axis]), 4 * axis, DType::int32, 0, layout.scale[axis], layout.offset[axis]});
  }
  fields.push_back({"intensity", after_coordinates, DType::uint16});
  std::ranges::move(format.is_extended ? extended_fields(layout) : legacy_fields(layout), std::back_inserter(fields));
  if (format.at_time) fields.push_back({"gps_time", format.at_time, DType::float64});
  if (const Index at = format.at_colour) {
    fields.insert(fields.end(),
                  {{"red", at, DType::uint16}, {"green", at + 2, DType::uint16}, {"blue", at + 4, DType::uint16}});
  }
  if (format.at_infrared) fields.push_back({"nir", format.at_infrared, DType::uint16});
  std::ranges::move(extra_bytes_of(layout, stored).fields, std::back_inserter(fields));
  return fields;
}

int bits_in(const char* record, const LasField& field) { return load<std::uint8_t>(record + field.at) & field.mask; }

}  // namespace

ExtraBytes extra_bytes_of(const LasLayout& layout, bool stored) {
  ExtraBytes extra{.end = las_formats[layout.point_format].size};
  for (std::string_view rest = layout.extra_bytes; rest.size() >= description_bytes;
       rest.remove_prefix(description_bytes), ++extra.count) {
    const std::size_t type = load<std::uint8_t>(&rest[at_type]);
    // Type 0 is bytes without a meaning.
    const DType dtype = type == 0 ? DType::uint8 : types[(type - 1) % types.size()];
    const int count =
        type == 0 ? load<std::uint8_t>(&rest[at_options]) : static_cast<int>((type - 1) / types.size()) + 1;
    if (type > 3 * types.size() || extra.end + count * size_of(dtype) > layout.record_size) break;
    for (int element = 0; element < count; ++element, extra.end += size_of(dtype)) {
      if (type == 0) continue;
      LasField& field = extra.fields.emplace_back(extra_field(rest.data(), dtype, element, stored));
      field.at = extra.end;
      if (count > 1) field.name += fmt::format("_{}", element);
    }
  }
  return extra;
}

double LasField::value_in(const char* record) const {
  if (mask != 0) return bits_in(record, *this) >> std::countr_zero(static_cast<unsigned>(mask));
  const double value = visit(dtype, [&]<class T>(T) { return static_cast<double>(load<T>(record + at)); });
  return value == missing ? quiet_nan<double>() : value * scale + offset;
}

LasColumns::LasColumns(const LasLayout& layout, const ReadOptions& options, double height_scale,
                       const std::string& path)
    : point_format_(layout.point_format),
      class_(class_field(layout)),
      withheld_(withheld_field(layout)),
      met_noise_(options.stored || !options.classes.empty() ? nullptr : options.met_noise),
      height_scale_(height_scale) {
  if (options.stored) withheld_.mask = 0;
  if (options.classes.empty()) kept_classes_.set();
  if (met_noise_) kept_classes_.reset(low_noise).reset(high_noise);
  for (const int point_class : options.classes) {
    if (point_class < 0 || point_class > 255)
      throw InputError("{}: {} is not from 0 to 255", mention("classes"), point_class);
    kept_classes_.set(point_class);
  }
  const LasFields fields = all_fields(layout, options.stored);
  ColumnList list{std::ssize(fields)};
  for (const LasField& field : fields) list.names.push_back(field.name);
  for (const Index field : list.choose(options.part.empty() ? "0-2" : options.part, path))
    chosen_.push_back(fields[field]);
  is_xyz_ = std::ranges::equal(chosen_, std::array<Index, 3>{0, 4, at_z}, {}, &LasField::at);
}

Index LasColumns::bytes_needed() const {
  Index bytes = class_.at + 1;
  for (const LasField& field : chosen_) bytes = std::max<Index>(bytes, field.at + size_of(field.dtype));
  return bytes;
}

bool LasColumns::are_coordinates() const {
  return std::ranges::all_of(chosen_, [](const LasField& field) { return field.at < after_coordinates; });
}

bool LasColumns::scales_heights() const {
  return height_scale_ != 1 && std::ranges::count(chosen_, at_z, &LasField::at) > 0;
}

std::byte* LasColumns::write(std::string_view records, Index size, std::byte* destination) const {
  // Copies, since the compiler must assume that each store could change a member.
  const auto is_kept = [classes = kept_classes_, at_class = class_.at, class_mask = class_.mask, at_flag = withheld_.at,
                        flag = withheld_.mask, met_noise = met_noise_.get()](const char* record) {
    if ((record[at_flag] & flag) != 0) return false;
    if (classes[load<std::uint8_t>(record + at_class) & class_mask]) return true;
    if (met_noise && !*met_noise) *met_noise = true;
    return false;
  };
  const std::array factor{1.0, 1.0, height_scale_};
  const auto absent = quiet_nan<double>();
  if (!is_xyz_) {
    for (const char* record = records.begin(); record != records.end(); record += size) {
      const bool kept = is_kept(record);
      for (const LasField& field : chosen_) {
        destination =
            store(destination, kept ? field.value_in(record) * (field.at == at_z ? height_scale_ : 1) : absent);
      }
    }
    return destination;
  }
  const std::array scale{chosen_[0].scale, chosen_[1].scale, chosen_[2].scale};
  const std::array offset{chosen_[0].offset, chosen_[1].offset, chosen_[2].offset};
  for (const char* record = records.begin(); record != records.end(); record += size) {
    const bool kept = is_kept(record);
    for (std::size_t axis = 0; axis < 3; ++axis) {
      const double value = load<std::int32_t>(record + 4 * axis) * scale[axis] + offset[axis];
      destination = store(destination, kept ? value * factor[axis] : absent);
    }
  }
  return destination;
}

}  // namespace rankfold::io
