#pragma once

// The fields of a LAS point, and how those that are wanted become a row.

#include <bitset>

#include "io/formats.hpp"
#include "io/rows.hpp"

namespace rankfold::io {

/// What a file's header says of its points.
struct LasLayout {
  int minor_version = 0;
  int point_format = 0;
  Index record_size = 0;
  std::array<double, 3> scale{};
  std::array<double, 3> offset{};
  /// The descriptions of the extra bytes, from all the records that have some.
  std::string extra_bytes;
};

/// The description of a field of extra bytes: its size, and offsets and bits in it.
namespace las::extra {
inline constexpr std::size_t description_bytes = 192, name_bytes = 32;
inline constexpr std::size_t at_type = 2, at_options = 3, at_name = 4, at_missing = 40, at_range = 64,
                             at_extra_scale = 112, at_extra_offset = 136;
inline constexpr int has_missing = 0x01, has_range = 0x06, has_scale = 0x08, has_offset = 0x10;
/// Types 1 to 10. The next ten are pairs of these, and the ten after them triples.
inline constexpr std::array types{DType::uint8, DType::int8,   DType::uint16, DType::int16,   DType::uint32,
                                  DType::int32, DType::uint64, DType::int64,  DType::float32, DType::float64};
}  // namespace las::extra

struct LasField {
  std::string name;
  Index at = 0;
  DType dtype = DType::uint8;
  /// If it is only some bits of a byte.
  int mask = 0;
  double scale = 1;
  double offset = 0;
  /// The stored value that stands for none.
  std::optional<double> missing;

  double value_in(const char* record) const;
};

/// The descriptions of extra bytes up to one that is not understood or does not fit, after which none can be located.
struct ExtraBytes {
  std::vector<LasField> fields;
  std::size_t count = 0;
  /// The offset in a record after the last.
  Index end = 0;
};

ExtraBytes extra_bytes_of(const LasLayout& layout, bool stored = false);

/// The fields of `options.part`, or else x, y and z, as float64. A point that is withheld, not of `options.classes`,
/// or noise that the options leave out, is NaN in all of them. z is multiplied by `height_scale`.
class LasColumns {
 public:
  LasColumns(const LasLayout& layout, const ReadOptions& options, double height_scale, const std::string& path);

  Index count() const { return std::ssize(chosen_); }
  int point_format() const { return point_format_; }
  /// How much of the start of a record `write` looks at.
  Index bytes_needed() const;
  /// Whether it needs nothing but coordinates, class and flags.
  bool are_coordinates() const;
  bool scales_heights() const;

  /// Makes rows of `records`, which have `size` bytes each. Returns the place after the last.
  std::byte* write(std::string_view records, Index size, std::byte* destination) const;

 private:
  int point_format_;
  std::vector<LasField> chosen_;
  LasField class_;
  LasField withheld_;
  std::bitset<256> kept_classes_;
  std::shared_ptr<std::atomic<bool>> met_noise_;
  double height_scale_;
  bool is_xyz_ = false;
};

}  // namespace rankfold::io
