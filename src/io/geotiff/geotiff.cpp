// libgeotiff brings PROJ and a dozen other libraries, so it is loaded when a file needs it.

#include "io/geotiff/geotiff.hpp"

#include "core/error.hpp"

#ifdef RANKFOLD_GEOTIFF_LIBRARY

#include <geotiff.h>
#include <geovalues.h>
#include <xtiffio.h>

#include <array>

#include "core/shared_library.hpp"

namespace rankfold::io {
namespace {

constexpr Index strip_bytes = 256 * kibibyte;
/// Beyond this, with room for the strips' table, offsets need BigTIFF.
constexpr Index most_classic_bytes = 3 * gibibyte;
constexpr unsigned gdal_metadata_tag = 42112, gdal_no_data_tag = 42113;

struct Library {
  SharedLibrary loaded{RANKFOLD_GEOTIFF_LIBRARY, {"rankfold/lib/libgeotiff"}};

// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares the name
#define RANKFOLD_TIFF_FUNCTION(name) decltype(&::name) name = loaded.function<decltype(::name)>(#name)
  RANKFOLD_TIFF_FUNCTION(XTIFFClientOpen);
  RANKFOLD_TIFF_FUNCTION(XTIFFClose);
  RANKFOLD_TIFF_FUNCTION(TIFFMergeFieldInfo);
  RANKFOLD_TIFF_FUNCTION(TIFFSetField);
  RANKFOLD_TIFF_FUNCTION(TIFFWriteRawStrip);
  RANKFOLD_TIFF_FUNCTION(TIFFWriteDirectory);
  RANKFOLD_TIFF_FUNCTION(GTIFNew);
  RANKFOLD_TIFF_FUNCTION(GTIFKeySet);
  RANKFOLD_TIFF_FUNCTION(GTIFWriteKeys);
  RANKFOLD_TIFF_FUNCTION(GTIFFree);
#undef RANKFOLD_TIFF_FUNCTION
};

/// The file, as libtiff's callbacks see it. No exception may pass through them.
struct Client {
  const Appender& file;
  Index place = 0, size = 0;
  std::exception_ptr failure;

  static tmsize_t write(thandle_t handle, void* bytes, tmsize_t count) {
    auto& client = *static_cast<Client*>(handle);
    try {
      client.file.amend(client.place, {static_cast<const char*>(bytes), static_cast<std::size_t>(count)});
    } catch (const std::exception&) {
      client.failure = std::current_exception();
    }
    client.size = std::max(client.size, client.place += count);
    return count;
  }

  static toff_t seek(thandle_t handle, toff_t offset, int whence) {
    auto& client = *static_cast<Client*>(handle);
    return client.place = static_cast<Index>(offset) + (whence == SEEK_CUR   ? client.place
                                                        : whence == SEEK_END ? client.size
                                                                             : 0);
  }
};

class GeotiffOutput final : public OutputFormat {
 public:
  using OutputFormat::OutputFormat;

  std::vector<std::string> notices() const override {
    const CoordinateSystem& system = spec().placement->system;
    if (has_code() || !wkt().empty() || system.name().empty()) return {};
    return {fmt::format("{}: has no coordinate system, since {} has neither an EPSG code nor WKT", spec().path,
                        system.name())};
  }

  bool converts() const override { return true; }

  void convert(const Source& values, Appender& file) const override {
    if (file.team().rank != 0) return;
    Client client{file};
    const std::unique_ptr<TIFF, void (*)(TIFF*)> tiff(
        library_.XTIFFClientOpen(
            spec().path.c_str(), spec().byte_count() > most_classic_bytes ? "w8" : "w", &client,
            [](thandle_t, void*, tmsize_t) { return tmsize_t{0}; }, Client::write, Client::seek,
            [](thandle_t) { return 0; },
            [](thandle_t handle) { return static_cast<toff_t>(static_cast<Client*>(handle)->size); }, nullptr, nullptr),
        library_.XTIFFClose);
    require(tiff != nullptr);
    const Index rows = spec().shape[0], row_bytes = spec().byte_count() / rows,
                strip_rows = ceil_div(strip_bytes, row_bytes);
    describe_bands(tiff.get(), strip_rows);
    describe_place(tiff.get());
    std::vector<std::byte> strip(strip_rows * row_bytes);
    for (Index first = 0; first < rows && !client.failure; first += strip_rows) {
      const Range some{first, std::min(first + strip_rows, rows)};
      values.read(values.elements_of(some), strip.data());
      require(library_.TIFFWriteRawStrip(tiff.get(), first / strip_rows, strip.data(), some.size() * row_bytes) >= 0);
    }
    require(library_.TIFFWriteDirectory(tiff.get()) != 0);
    if (client.failure) std::rethrow_exception(client.failure);
  }

 private:
  void require(bool has_worked) const {
    if (!has_worked) throw RunError("{}: libtiff cannot write it", spec().path);
  }

  template <class... Values>
  void set(TIFF* tiff, unsigned tag, Values... values) const {
    require(library_.TIFFSetField(tiff, tag, values...) != 0);
  }

  bool has_code() const {
    return spec().placement->system.plan_code > 0 && spec().placement->system.plan_code < KvUserDefined;
  }
  std::string wkt() const {
    return spec().file_attributes.contains("crs_wkt") ? spec().file_attributes.at("crs_wkt").text() : "";
  }

  void describe_bands(TIFF* tiff, Index strip_rows) const {
    const auto bands = static_cast<int>(spec().shape[2]);
    set(tiff, TIFFTAG_IMAGELENGTH, static_cast<std::uint32_t>(spec().shape[0]));
    set(tiff, TIFFTAG_IMAGEWIDTH, static_cast<std::uint32_t>(spec().shape[1]));
    set(tiff, TIFFTAG_ROWSPERSTRIP, static_cast<std::uint32_t>(strip_rows));
    set(tiff, TIFFTAG_SAMPLESPERPIXEL, bands);
    set(tiff, TIFFTAG_BITSPERSAMPLE, 64);
    set(tiff, TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_IEEEFP);
    set(tiff, TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG);
    set(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK);
    set(tiff, TIFFTAG_EXTRASAMPLES, bands - 1, std::vector<std::uint16_t>(bands - 1, EXTRASAMPLE_UNSPECIFIED).data());

    static std::array<std::string, 2> names{"GDALMetadata", "GDALNoDataValue"};
    const std::array<TIFFFieldInfo, 2> of_gdal{
        {{gdal_metadata_tag, -1, -1, TIFF_ASCII, FIELD_CUSTOM, 1, 0, names[0].data()},
         {gdal_no_data_tag, -1, -1, TIFF_ASCII, FIELD_CUSTOM, 1, 0, names[1].data()}}};
    library_.TIFFMergeFieldInfo(tiff, of_gdal.data(), of_gdal.size());
    std::string items;
    for (int band = 0; band < bands; ++band)
      items += fmt::format(R"(<Item name="DESCRIPTION" sample="{}" role="description">{}</Item>)", band,
                           spec().column_names[band]);
    set(tiff, gdal_metadata_tag, fmt::format("<GDALMetadata>{}</GDALMetadata>", items).c_str());
    set(tiff, gdal_no_data_tag, "nan");
  }

  void describe_place(TIFF* tiff) const {
    const Placement& placement = *spec().placement;
    set(tiff, TIFFTAG_GEOPIXELSCALE, 3, std::array{placement.side, placement.side, 0.0}.data());
    set(tiff, TIFFTAG_GEOTIEPOINTS, 6, std::array{0.0, 0.0, 0.0, placement.west, placement.north, 0.0}.data());
    if (!has_code() && wkt().empty()) return;
    const std::unique_ptr<GTIF, void (*)(GTIF*)> keys(library_.GTIFNew(tiff), library_.GTIFFree);
    const auto set_key = [&](geokey_t key, Index value) {
      library_.GTIFKeySet(keys.get(), key, TYPE_SHORT, 1, static_cast<int>(value));
    };
    const bool in_degrees = placement.system.in_degrees;
    set_key(GTModelTypeGeoKey,
            has_code() ? Index{in_degrees ? ModelTypeGeographic : ModelTypeProjected} : KvUserDefined);
    set_key(GTRasterTypeGeoKey, RasterPixelIsArea);
    if (has_code()) set_key(in_degrees ? GeographicTypeGeoKey : ProjectedCSTypeGeoKey, placement.system.plan_code);
    // That is where GDAL and ArcGIS look for a system that has no code.
    if (!has_code())
      library_.GTIFKeySet(keys.get(), PCSCitationGeoKey, TYPE_ASCII, 0, ("ESRI PE String = " + wkt()).c_str());
    require(library_.GTIFWriteKeys(keys.get()) != 0);
  }

  Library library_;
};

}  // namespace
}  // namespace rankfold::io

#endif

namespace rankfold::io {

std::unique_ptr<OutputFormat> geotiff_output(
    OutputSpec spec) {  // NOLINT(performance-unnecessary-value-param): as all are
  if (!spec.placement)
    throw InputError("{}: a GeoTIFF is for the cells of change with {}, which this output is not", spec.path,
                     mention("spacing"));
#ifdef RANKFOLD_GEOTIFF_LIBRARY
  return std::make_unique<GeotiffOutput>(spec);
#else
  throw InputError("{}: GeoTIFF needs its library, which this build lacks; install libgeotiff-dev and build again",
                   spec.path);
#endif
}

}  // namespace rankfold::io
