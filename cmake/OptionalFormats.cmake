# The libraries behind HDF5, NetCDF, Parquet, LAZ and compressed PCD. Without one, its format says what to install.

set(with_hdf5 OFF)
set(with_netcdf OFF)
set(with_arrow OFF)
set(with_laszip OFF)
set(with_lzf OFF)
add_library(rankfold_optional_formats INTERFACE)

# The LAZ helper and the Parquet module are linked on their own, and are no part of the layer whose folder they share.
set(laz_helper_source "${PROJECT_SOURCE_DIR}/src/io/points/laz_helper_main.cpp")
set(parquet_module_source "${PROJECT_SOURCE_DIR}/src/io/arrays/parquet_module.cpp")
get_target_property(io_sources rankfold_io SOURCES)
list(REMOVE_ITEM io_sources "${laz_helper_source}" "${parquet_module_source}")
set_target_properties(rankfold_io PROPERTIES SOURCES "${io_sources}")

if(RANKFOLD_OPTIONAL_FORMATS)
  enable_language(C)  # FindHDF5 compiles a C program
  find_package(HDF5 1.10 QUIET COMPONENTS C)
  if(HDF5_FOUND)
    set(with_hdf5 ON)
    target_link_libraries(rankfold_optional_formats INTERFACE HDF5::HDF5)
  endif()

  # Loaded when a file needs it, by its versioned name, which is there without the development package too.
  find_path(NETCDF_INCLUDE_DIR netcdf.h HINTS ${netCDF_ROOT} ENV netCDF_ROOT PATH_SUFFIXES include)
  find_library(NETCDF_LIBRARY netcdf HINTS ${netCDF_ROOT} ENV netCDF_ROOT PATH_SUFFIXES lib)
  if(NETCDF_INCLUDE_DIR AND NETCDF_LIBRARY)
    set(with_netcdf ON)
    file(REAL_PATH "${NETCDF_LIBRARY}" netcdf_library)
    string(REGEX REPLACE "(\\.so\\.[0-9]+)[.0-9]*$" "\\1" netcdf_library "${netcdf_library}")
    set_source_files_properties(src/io/arrays/netcdf.cpp src/io/arrays/netcdf_library.cpp PROPERTIES
                                COMPILE_DEFINITIONS RANKFOLD_NETCDF_LIBRARY="${netcdf_library}"
                                COMPILE_OPTIONS "-idirafter${NETCDF_INCLUDE_DIR}")
  endif()

  # Arrow's makers put its C++ libraries and headers in pyarrow. They need only the system's libraries, unlike conda's.
  set(arrow_roots ${Arrow_ROOT} $ENV{Arrow_ROOT})
  find_path(ARROW_INCLUDE_DIR parquet/column_reader.h HINTS ${arrow_roots} PATH_SUFFIXES pyarrow/include include)
  if(ARROW_INCLUDE_DIR)
    file(STRINGS "${ARROW_INCLUDE_DIR}/arrow/util/config.h" arrow_version REGEX "#define ARROW_SO_VERSION ")
    string(REGEX MATCH "[0-9]+" arrow_version "${arrow_version}")
    find_library(ARROW_LIBRARY libarrow.so.${arrow_version} HINTS "${ARROW_INCLUDE_DIR}/.." PATH_SUFFIXES lib)
    find_library(PARQUET_LIBRARY libparquet.so.${arrow_version} HINTS "${ARROW_INCLUDE_DIR}/.." PATH_SUFFIXES lib)
  endif()
  if(ARROW_LIBRARY AND PARQUET_LIBRARY AND arrow_version GREATER_EQUAL 1500)  # the first with float16
    set(with_arrow ON)
    add_library(rankfold_parquet MODULE "${parquet_module_source}")
    target_include_directories(rankfold_parquet PRIVATE $<TARGET_PROPERTY:rankfold_io,INCLUDE_DIRECTORIES>)
    target_compile_options(rankfold_parquet PRIVATE "-idirafter${ARROW_INCLUDE_DIR}")
    target_link_libraries(rankfold_parquet PRIVATE "${PARQUET_LIBRARY}" "${ARROW_LIBRARY}")
    target_link_options(rankfold_parquet PRIVATE -s)
    rankfold_export_only(rankfold_parquet rankfold_open_parquet)

    # parquet.cpp embeds the module, which alone has Arrow's folder on its search path.
    set_target_properties(rankfold_parquet PROPERTIES LIBRARY_OUTPUT_DIRECTORY "$<1:${PROJECT_BINARY_DIR}/embedded>")
    set(parquet_module "${PROJECT_BINARY_DIR}/embedded/librankfold_parquet.so")
    set(definitions RANKFOLD_PARQUET_MODULE="${parquet_module}" RANKFOLD_ARROW_NAME="libarrow.so.${arrow_version}")
    set_source_files_properties(src/io/arrays/parquet.cpp PROPERTIES OBJECT_DEPENDS "${parquet_module}"
                                COMPILE_DEFINITIONS "${definitions}")
    add_dependencies(rankfold_io rankfold_parquet)
  endif()

  find_package(liblzf QUIET CONFIG)
  if(liblzf_FOUND)
    set(with_lzf ON)
    target_link_libraries(rankfold_optional_formats INTERFACE liblzf::liblzf)
  endif()

  find_path(LASZIP_INCLUDE_DIR laszip/laszip_api.h HINTS ${LASzip_ROOT} ENV LASzip_ROOT PATH_SUFFIXES include)
  find_library(LASZIP_LIBRARY laszip HINTS ${LASzip_ROOT} ENV LASzip_ROOT PATH_SUFFIXES lib)
  if(LASZIP_INCLUDE_DIR AND LASZIP_LIBRARY)
    set(with_laszip ON)
    add_executable(rankfold_laz_helper "${laz_helper_source}")
    target_include_directories(rankfold_laz_helper PRIVATE $<TARGET_PROPERTY:rankfold_io,INCLUDE_DIRECTORIES>)
    target_compile_definitions(rankfold_laz_helper PRIVATE RANKFOLD_LASZIP_LIBRARY="${LASZIP_LIBRARY}")
    # LASzip's folder comes last, since it may be a whole conda environment's. Sanitizers would take over its crashes.
    target_compile_options(rankfold_laz_helper PRIVATE "-idirafter${LASZIP_INCLUDE_DIR}" -fno-sanitize=all)
    target_link_options(rankfold_laz_helper PRIVATE -fno-sanitize=all -s LINKER:--as-needed)
    target_link_libraries(rankfold_laz_helper PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

    # laz.cpp embeds the executable. The generator expression keeps its path the same in every configuration.
    set_target_properties(rankfold_laz_helper PROPERTIES
                          RUNTIME_OUTPUT_DIRECTORY "$<1:${PROJECT_BINARY_DIR}/embedded>")
    set(laz_helper "${PROJECT_BINARY_DIR}/embedded/rankfold_laz_helper")
    set_source_files_properties(src/io/points/laz.cpp PROPERTIES OBJECT_DEPENDS "${laz_helper}"
                                COMPILE_DEFINITIONS RANKFOLD_LAZ_HELPER="${laz_helper}")
    add_dependencies(rankfold_io rankfold_laz_helper)
  endif()
endif()

message(STATUS "Optional formats: HDF5 ${with_hdf5}, NetCDF ${with_netcdf}, Parquet ${with_arrow}, "
               "LAZ ${with_laszip}, compressed PCD ${with_lzf}")
target_compile_definitions(rankfold_optional_formats INTERFACE RANKFOLD_WITH_HDF5=$<BOOL:${with_hdf5}>
                           RANKFOLD_WITH_LASZIP=$<BOOL:${with_laszip}> RANKFOLD_WITH_LZF=$<BOOL:${with_lzf}>)
target_link_libraries(rankfold_io PRIVATE rankfold_optional_formats Boost::headers nlohmann_json::nlohmann_json
                      ${CMAKE_DL_LIBS})
