#include "io/formats.hpp"

#include <algorithm>
#include <array>

#include "core/error.hpp"
#include "io/arrays/raw.hpp"
#include "io/conventions/conventions.hpp"
#include "io/geotiff/geotiff.hpp"
#include "io/hdf5/hdf5.hpp"
#include "io/las/las.hpp"
#include "io/lines/cells.hpp"
#include "io/output/point_output.hpp"
#include "io/parquet/parquet.hpp"
#include "io/points/mesh.hpp"
#include "io/points/pcd.hpp"
#include "io/points/ply.hpp"
#include "io/tensors/tensors.hpp"
#include "io/text/text.hpp"

namespace rankfold::io {
namespace {

using Open = std::unique_ptr<Source> (*)(const std::string& path, const ReadOptions& options);

struct Format {
  std::string_view extension;
  Open open = nullptr;
  std::unique_ptr<OutputFormat> (*output)(OutputSpec spec) = nullptr;
};

std::unique_ptr<OutputFormat> raw_output(OutputSpec spec) { return std::make_unique<OutputFormat>(std::move(spec)); }

template <char separator>
std::unique_ptr<OutputFormat> separated_output(OutputSpec spec) {
  return text_output(std::move(spec), separator);
}

template <VectorLayout layout, DType dtype>
std::unique_ptr<OutputFormat> output_as(OutputSpec spec) {
  return vector_output(std::move(spec), layout, dtype);
}

template <auto open, DType dtype>
std::unique_ptr<Source> open_as(const std::string& path, const ReadOptions& options) {
  if (!options.part.empty()) throw InputError("{}: a file of vectors has no parts; leave out :{}", path, options.part);
  return open(path, dtype);
}

constexpr std::array formats{
    Format{".npy", open_npy, npy_output},
    Format{".bin", nullptr, raw_output},
    Format{".raw", nullptr, raw_output},
    Format{".csv", open_text, separated_output<','>},
    Format{".tsv", open_text, separated_output<'\t'>},
    Format{".txt", open_text, separated_output<' '>},
    Format{".xyz", open_text},
    Format{".pts", open_text},
    Format{".h5", open_hdf5, hdf5_output},
    Format{".hdf5", open_hdf5, hdf5_output},
    Format{".fvecs", open_as<open_vecs, DType::float32>, output_as<VectorLayout::vecs, DType::float32>},
    Format{".ivecs", open_as<open_vecs, DType::int32>, output_as<VectorLayout::vecs, DType::int32>},
    Format{".bvecs", open_as<open_vecs, DType::uint8>},
    Format{".fbin", open_as<open_bin, DType::float32>, output_as<VectorLayout::bin, DType::float32>},
    Format{".ibin", open_as<open_bin, DType::int32>, output_as<VectorLayout::bin, DType::int32>},
    Format{".i8bin", open_as<open_bin, DType::int8>},
    Format{".u8bin", open_as<open_bin, DType::uint8>},
    Format{".ply", open_ply, ply_output},
    Format{".las", open_las, las_output},
    Format{".laz", open_las, las_output},
    Format{".pcd", open_pcd},
    Format{".asc", open_text},
    Format{".f16bin", open_as<open_bin, DType::float16>},
    Format{".safetensors", open_safetensors},
    Format{".parquet", open_parquet, parquet_output},
    Format{".nc", open_netcdf, netcdf_output},
    Format{".nc4", open_netcdf, netcdf_output},
    Format{".tif", nullptr, geotiff_output},
    Format{".tiff", nullptr, geotiff_output},
    Format{".obj", open_obj},
    Format{".off", open_off},
    Format{".stl", open_stl},
};

/// A format that can do nothing, if the extension is not known.
Format format_of(const std::string& path) {
  const auto* found = std::ranges::find(formats, extension_of(path), &Format::extension);
  return found == formats.end() ? Format{} : *found;
}

/// By the extension, or else by a signature. Null if neither is of a format that is read.
Open opener_of(const std::string& path) {
  std::error_code unknown;
  if (const Open open = format_of(path).open; open || !std::filesystem::is_regular_file(path, unknown)) return open;
  const File file = File::open_input(path);
  if (is_parquet(file)) return open_parquet;
  if (is_classic_netcdf(file)) return open_netcdf;
  return is_hdf5(file) ? open_hdf5 : nullptr;
}

template <class Ability>
std::string extensions_with(Ability Format::*ability) {
  std::string list;
  for (const Format& format : formats) {
    if (format.*ability) list += fmt::format("{}{}", list.empty() ? "" : " ", format.extension);
  }
  return list;
}

}  // namespace

std::string extension_of(const std::string& path) {
  const std::size_t dot = path.find_last_of("./");
  return dot == std::string::npos || path[dot] == '/' ? "" : lower_case(path.substr(dot));
}

bool describes_itself(const std::string& name) {
  const std::string path = file_of(name);
  const Format format = format_of(path);
  const bool names_a_part = path != name;
  return names_a_part || format.open;
}

std::string file_of(const std::string& name) {
  std::error_code unknown;
  if (name.find(':') == std::string::npos || std::filesystem::exists(name, unknown)) return name;
  for (std::size_t colon = name.find(':'); colon != std::string::npos; colon = name.find(':', colon + 1)) {
    std::string path = name.substr(0, colon);
    if (format_of(path).open || std::filesystem::is_regular_file(path, unknown)) return path;
  }
  return name;
}

bool holds_text_table(const std::string& path) { return format_of(path).open == open_text; }

bool holds_las(const std::string& path) { return format_of(path).open == open_las; }

std::unique_ptr<Source> open_source(const std::string& name, const ReadOptions& options) {
  const std::string path = options.raw_dtype ? name : file_of(name);
  ReadOptions with_part = options;
  with_part.part = name.substr(std::min(path.size() + 1, name.size()));
  return open_one(path, with_part);
}

std::unique_ptr<Source> open_one(const std::string& path, const ReadOptions& options) {
  const std::string name = options.part.empty() ? path : path + ":" + options.part;
  if (options.raw_bfloat16) return open_raw_bfloat16(name, options.raw_shape);
  if (options.raw_dtype) return open_raw(name, *options.raw_dtype, options.raw_shape);
  const Open open = opener_of(path);
  if (!open) {
    reject_unread_format(path);
    File::open_input(path);  // what is wrong with a folder is the better message
    throw InputError("{}: the extension does not say what it holds; for raw values give {} and {}, or use {}", name,
                     mention("dtype"), mention("shape"), extensions_with(&Format::open));
  }
  std::unique_ptr<Source> source = arranged(open(path, options), options);
  source->rename(name);
  return source;
}

Meaning peek(const std::string& path, const ReadOptions& options) {
  const Open open = options.raw_dtype ? nullptr : opener_of(path);
  if (open == open_text) return peek_at_text(path, options);
  const bool has_fields = open == open_npy || open == open_ply || open == open_pcd;
  const bool may_have_names =
      open == open_hdf5 || open == open_netcdf || open == open_parquet || (has_fields && !options.part.empty());
  return may_have_names ? open_one(path, options)->meaning() : Meaning{};
}

Description describe(const std::string& path, const ReadOptions& options) {
  const Open open = options.raw_dtype ? nullptr : opener_of(path);
  if (open == open_hdf5) return describe_hdf5(path, options);
  if (open == open_las) return describe_las(path);
  return open == open_netcdf ? describe_netcdf(path, options) : Description{};
}

void add_objects_read(StoredObjects& objects, const std::string& path, const ReadOptions& options) {
  const Open open = options.raw_dtype ? nullptr : opener_of(path);
  // Another data set beside it would leave in doubt which one a bare name means.
  if (open != open_hdf5 || options.part.empty()) add_stored(objects, path);
  if (open == open_hdf5) add_hdf5_objects_read(objects, path, options.part);
  if (open == open_netcdf) add_netcdf_objects_read(objects, path, options.part);
}

std::string output_file_of(const std::string& name) {
  for (std::size_t colon = name.find(':'); colon != std::string::npos; colon = name.find(':', colon + 1)) {
    std::string path = name.substr(0, colon);
    if (format_of(path).output == hdf5_output) return path;
  }
  return name;
}

bool holds_tables(const std::string& name) {
  return holds_text_table(name) || format_of(name).output == parquet_output;
}

bool holds_variables(const std::string& name) {
  const auto output = format_of(output_file_of(name)).output;
  return output == hdf5_output || output == netcdf_output;
}

bool holds_rasters(const std::string& name) { return format_of(name).output == geotiff_output; }

bool holds_points(const std::string& name) {
  const auto output = format_of(output_file_of(name)).output;
  return output == ply_output || output == las_output;
}

std::unique_ptr<OutputFormat> output_format(OutputSpec spec) {
  const Format format = format_of(spec.path);
  if (format.output) return format.output(std::move(spec));
  throw InputError("{}: cannot write a file with this extension; use one of {}", spec.path,
                   extensions_with(&Format::output));
}

}  // namespace rankfold::io
