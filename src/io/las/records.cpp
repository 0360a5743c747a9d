#include "io/las/records.hpp"

#include "io/las/columns.hpp"

namespace rankfold::io {
namespace {

// Offsets in a record's header.
constexpr Index at_user = 2;
constexpr Index at_id = 18;
constexpr Index at_length = 20;

constexpr Index most_records = 4096;
constexpr Index longest_record_read = mebibyte;

std::string* place_for(LasRecords& records, const LasRecord& record) {
  if (record.user != "LASF_Projection") return nullptr;
  const int id = record.id;
  return id == 2112 ? &records.wkt : id == 34735 ? &records.geo_keys : id == 34737 ? &records.geo_text : nullptr;
}

/// TerraScan writes a record for each field. Other programs repeat the earlier fields in a later record.
void add_descriptions(std::string& descriptions, std::string_view more) {
  using namespace las::extra;
  more.remove_suffix(more.size() % description_bytes);
  const auto starts_alike = [&] {
    return more.substr(at_name, name_bytes) == std::string_view(descriptions).substr(at_name, name_bytes);
  };
  if (!descriptions.empty() && !more.empty() && starts_alike()) descriptions.clear();
  descriptions += more;
}

}  // namespace

void list_las_records(const File& file, Range bytes, Index count, bool extended, std::vector<LasRecord>& records) {
  const Index header_size = extended ? 60 : 54;
  Index next = bytes.begin;
  for (Index left = std::min(count, most_records); left > 0 && next > 0 && bytes.end - next >= header_size; --left) {
    const std::string header = file.read_up_to(next, header_size);
    if (std::ssize(header) < header_size) return;
    next += header_size;
    const Index length = extended ? load<Index>(&header[at_length]) : load<std::uint16_t>(&header[at_length]);
    if (length < 0 || length > bytes.end - next) return;
    const std::string_view user = std::string_view(header).substr(at_user, at_id - at_user);
    records.push_back({std::string(user.substr(0, user.find('\0'))),
                       load<std::uint16_t>(&header[at_id]),
                       extended,
                       {next - header_size, next + length},
                       {next, next + length}});
    next += length;
  }
}

LasRecords::LasRecords(const File& file, const std::vector<LasRecord>& records) {
  for (const LasRecord& record : records) {
    std::string* place = place_for(*this, record);
    if (!(place || record.describes_extra_bytes()) || record.contents.size() > longest_record_read) continue;
    std::string contents = file.read_up_to(record.contents.begin, record.contents.size());
    if (place) {
      *place = std::move(contents);
    } else if (std::ssize(extra_bytes) < longest_record_read) {
      add_descriptions(extra_bytes, contents);
    }
  }
}

CoordinateSystem LasRecords::system(bool prefers_wkt) const {
  const bool by_wkt = !wkt.empty() && (prefers_wkt || geo_keys.empty());
  return by_wkt ? system_from_wkt(wkt) : system_from_geo_keys(geo_keys, geo_text);
}

}  // namespace rankfold::io
