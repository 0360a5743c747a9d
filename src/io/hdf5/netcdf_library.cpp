#ifdef RANKFOLD_NETCDF_LIBRARY

#include "io/hdf5/netcdf_library.hpp"

#include <dlfcn.h>

#include <array>
#include <cmath>
#include <cstring>
#include <vector>

#include "core/shared_library.hpp"
#include "io/file/file.hpp"
#include "io/hdf5/library.hpp"

namespace rankfold::io::netcdf {
namespace {

/// The least size of a classic file, by the format's specification. Writers may leave gaps. In long double, which a
/// damaged header cannot overflow.
class ClassicSize {
 public:
  ClassicSize(const Dataset& file, int format)
      : file_(file), count_(format == NC_FORMAT_CDF5 ? 8 : 4), offset_(format == NC_FORMAT_CLASSIC ? 4 : 8) {}

  long double total() {
    int dimensions = 0;
    int variables = 0;
    int attributes = 0;
    int record_dimension = -1;
    file_.call(&Library::inq, file_.id(), &dimensions, &variables, &attributes, &record_dimension);
    long double size = word + count_ + 2 * (word + count_) + attribute_list(NC_GLOBAL, attributes);
    std::vector<std::size_t> extents(dimensions);
    for (int dimension = 0; dimension < dimensions; ++dimension) {
      file_.call(&Library::inq_dim, file_.id(), dimension, name_.data(), &extents[dimension]);
      size += last_name() + count_;
    }

    std::vector<long double> record_parts;
    long double last_padding = 0;
    for (int variable = 0; variable < variables; ++variable) {
      nc_type type = NC_NAT;
      int axis_count = 0;
      file_.call(&Library::inq_var, file_.id(), variable, name_.data(), &type, &axis_count, nullptr, &attributes);
      size += last_name() + (2 + axis_count) * count_ + word + offset_;
      size += attribute_list(variable, attributes);
      std::vector<int> axes(axis_count);
      file_.call(&Library::inq_var, file_.id(), variable, nullptr, nullptr, nullptr, axes.data(), nullptr);
      long double bytes = width_of(type);
      for (const int axis : axes) bytes *= axis == record_dimension ? 1 : extents.at(axis);
      if (!axes.empty() && axes[0] == record_dimension) {
        record_parts.push_back(bytes);
      } else {
        size += padded(bytes);
        last_padding = padded(bytes) - bytes;
      }
    }
    if (record_parts.empty() || extents[record_dimension] == 0) return size - last_padding;
    // A record of one variable is not padded.
    if (record_parts.size() == 1) return size + record_parts[0] * extents[record_dimension];
    for (const long double part : record_parts) size += padded(part) * extents[record_dimension];
    return size - (padded(record_parts.back()) - record_parts.back());
  }

 private:
  static constexpr int word = 4;

  static long double padded(long double bytes) { return std::ceil(bytes / word) * word; }
  long double last_name() const { return count_ + padded(std::strlen(name_.data())); }

  long double width_of(nc_type type) const {
    std::size_t width = 0;
    file_.call(&Library::inq_type, file_.id(), type, nullptr, &width);
    return width;
  }

  long double attribute_list(int variable, int attributes) {
    long double size = word + count_;
    for (int attribute = 0; attribute < attributes; ++attribute) {
      nc_type type = NC_NAT;
      std::size_t length = 0;
      file_.call(&Library::inq_attname, file_.id(), variable, attribute, name_.data());
      // A name that is not in Unicode's normal form cannot be looked up.
      if (file_.library.inq_att(file_.id(), variable, name_.data(), &type, &length) != NC_NOERR) continue;
      size += last_name() + word + count_ + padded(length * width_of(type));
    }
    return size;
  }

  const Dataset& file_;
  int count_;
  int offset_;
  std::array<char, NC_MAX_NAME + 1> name_{};
};

}  // namespace

const Library& Library::load(const std::string& name) {
  static const Library library = [&] {
    void* loaded = open_library(RANKFOLD_NETCDF_LIBRARY, {"netcdf4.libs/libnetcdf-", "netCDF4.libs/libnetcdf-"});
    if (!loaded) {
      throw InputError(
          "{}: NetCDF needs its library, which cannot be loaded: {}; pip install 'rankfold[netcdf]' brings one", name,
          why_not_opened());
    }
    return Library{loaded};
  }();
  return library;
}

void* Library::find(const char* symbol) const {
  void* function = dlsym(handle, symbol);
  if (!function) throw InputError("netCDF-C lacks {}; install a newer one", symbol);
  return function;
}

Dataset::Dataset(const std::string& path) : library(Library::load(path)), path_(path) {
  File::open_input(path);
  // The library would fetch a name that looks like a URL.
  call(&Library::open, std::filesystem::canonical(path).c_str(), NC_NOWRITE, &id_);
}

Dataset::Dataset(const std::string& path, const std::string& name)
    : library(Library::load(name)), path_(name), is_new_(true) {
  call(&Library::create, path.c_str(), NC_NETCDF4, &id_);
}

Dataset::~Dataset() {
  const hdf5::LibraryLock lock;
  library.close(id_);
}

void Dataset::check(int status) const {
  if (status == NC_NOERR) return;
  const std::string_view cause = library.strerror(status);
  const bool lacks_filter = cause.find("Filter") != std::string_view::npos;
  throw InputError("{}: cannot be {} as NetCDF: {}{}", path_, is_new_ ? "written" : "read", cause,
                   lacks_filter ? "; install its compressor's plugin, and name the folder in HDF5_PLUGIN_PATH" : "");
}

void require_whole(const Dataset& file) {
  int format = 0;
  file.call(&Library::inq_format, file.id(), &format);
  if (format == NC_FORMAT_NETCDF4 || format == NC_FORMAT_NETCDF4_CLASSIC) return;
  const long double needed = ClassicSize(file, format).total();
  if (const Index held = File::open_input(file.path()).size(); held < needed) {
    throw InputError("{}: the file is cut short: its header promises {:.0f} bytes, and it holds {}", file.path(),
                     needed, held);
  }
}

}  // namespace rankfold::io::netcdf

#endif
