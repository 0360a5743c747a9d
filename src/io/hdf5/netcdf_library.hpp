#pragma once

// netCDF-C. It brings dozens of other libraries, so it is loaded when a file needs it rather than at every start.

#include <netcdf.h>

#include <string>

namespace rankfold::io::netcdf {

struct Library {
  /// One that cannot be loaded is an InputError for the input `name`. The caller holds an hdf5::LibraryLock.
  static const Library& load(const std::string& name);

  void* find(const char* symbol) const;
  void* handle;

#define RANKFOLD_NETCDF_FUNCTION(name) \
  decltype(&nc_##name) name = reinterpret_cast<decltype(&nc_##name)>(find("nc_" #name))
  RANKFOLD_NETCDF_FUNCTION(open);
  RANKFOLD_NETCDF_FUNCTION(close);
  RANKFOLD_NETCDF_FUNCTION(strerror);
  RANKFOLD_NETCDF_FUNCTION(inq);
  RANKFOLD_NETCDF_FUNCTION(inq_format);
  RANKFOLD_NETCDF_FUNCTION(inq_grps);
  RANKFOLD_NETCDF_FUNCTION(inq_grpname);
  RANKFOLD_NETCDF_FUNCTION(inq_dim);
  RANKFOLD_NETCDF_FUNCTION(inq_type);
  RANKFOLD_NETCDF_FUNCTION(inq_var);
  RANKFOLD_NETCDF_FUNCTION(inq_var_chunking);
  RANKFOLD_NETCDF_FUNCTION(set_var_chunk_cache);
  RANKFOLD_NETCDF_FUNCTION(inq_att);
  RANKFOLD_NETCDF_FUNCTION(inq_attname);
  RANKFOLD_NETCDF_FUNCTION(get_att);
  RANKFOLD_NETCDF_FUNCTION(free_string);
  RANKFOLD_NETCDF_FUNCTION(get_vara);
  RANKFOLD_NETCDF_FUNCTION(create);
  RANKFOLD_NETCDF_FUNCTION(def_dim);
  RANKFOLD_NETCDF_FUNCTION(inq_dimid);
  RANKFOLD_NETCDF_FUNCTION(inq_varid);
  RANKFOLD_NETCDF_FUNCTION(def_var);
  RANKFOLD_NETCDF_FUNCTION(def_var_fill);
  RANKFOLD_NETCDF_FUNCTION(put_att);
  RANKFOLD_NETCDF_FUNCTION(put_vara);
#undef RANKFOLD_NETCDF_FUNCTION
};

/// An open file.
class Dataset {
 public:
  explicit Dataset(const std::string& path);
  /// A new NetCDF-4 file, which errors call `name`.
  Dataset(const std::string& path, const std::string& name);
  Dataset(const Dataset&) = delete;
  ~Dataset();

  /// Of the root group.
  int id() const { return id_; }
  const std::string& path() const { return path_; }

  /// Calls one of the library's functions. Failure is an InputError.
  template <class Function, class... Arguments>
  void call(Function Library::*function, Arguments... arguments) const {
    check((library.*function)(arguments...));
  }
  void check(int status) const;

  const Library& library;

 private:
  std::string path_;
  int id_ = -1;
  bool is_new_ = false;
};

/// The library reads zeros past the end of a classic file, so one that is cut short is refused here.
void require_whole(const Dataset& file);

}  // namespace rankfold::io::netcdf
