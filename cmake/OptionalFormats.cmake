# The libraries behind HDF5, NetCDF, Parquet, LAZ, GeoTIFF and compressed PCD.
# Without one, its format says what to install.

set(with_hdf5 OFF)
set(with_netcdf OFF)
set(with_arrow OFF)
set(with_laszip OFF)
set(with_lzf OFF)
set(with_geotiff OFF)
add_library(rankfold_optional_formats INTERFACE)

# The programs that run LASzip and Arrow are linked on their own, and are no part of the layer whose folder they share.
get_target_property(io_sources rankfold_io SOURCES)
list(FILTER io_sources EXCLUDE REGEX "/helper_main\\.cpp$")
set_target_properties(rankfold_io PROPERTIES SOURCES "${io_sources}")

# Gives SOURCE the path of a file to carry inside its object.
function(rankfold_embed source macro path)
  set_source_files_properties(${source} PROPERTIES OBJECT_DEPENDS "${path}" COMPILE_DEFINITIONS ${macro}="${path}")
endfunction()

# rankfold_helper(NAME FOLDER INCLUDE_DIR SOURCE) builds FOLDER/helper_main.cpp as rankfold_NAME_helper, for FOLDER/SOURCE
# to embed.
function(rankfold_helper name folder include_dir source)
  set(target rankfold_${name}_helper)
  add_executable(${target} "${folder}/helper_main.cpp")
  target_include_directories(${target} PRIVATE $<TARGET_PROPERTY:rankfold_io,INCLUDE_DIRECTORIES>)
  # The library's folder comes last, since it may be a whole conda environment's. Sanitizers would take over its crashes.
  target_compile_options(${target} PRIVATE "-idirafter${include_dir}" -fno-sanitize=all)
  target_link_options(${target} PRIVATE -fno-sanitize=all -s LINKER:--as-needed)
  target_link_libraries(${target} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

  # The generator expression keeps its path the same in every configuration.
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "$<1:${PROJECT_BINARY_DIR}/embedded>")
  string(TOUPPER ${target} macro)
  rankfold_embed(${folder}/${source} ${macro} "${PROJECT_BINARY_DIR}/embedded/${target}")
  add_dependencies(rankfold_io ${target})
endfunction()

# rankfold_load_when_needed(NAME LIBRARY INCLUDE_DIR PATTERN [BUNDLED]) gives the sources that match RANKFOLD_NAME_LIBRARY:
# the library's versioned name, which is there without the development package too. For a portable wheel that is empty:
# the library is bundled, or another package brings it.
function(rankfold_load_when_needed name library include_dir pattern)
  file(REAL_PATH "${library}" library)
  if(RANKFOLD_PORTABLE)
    if(ARGN STREQUAL BUNDLED)
      install(FILES "${library}" DESTINATION rankfold/lib)
      file(APPEND "${PROJECT_BINARY_DIR}/bundled.txt" "${library}\n")
    endif()
    set(library "")
  endif()
  string(REGEX REPLACE "(\\.so\\.[0-9]+)[.0-9]*$" "\\1" library "${library}")
  file(GLOB sources "${pattern}")
  set_property(SOURCE ${sources} APPEND PROPERTY COMPILE_DEFINITIONS RANKFOLD_${name}_LIBRARY="${library}")
  set_property(SOURCE ${sources} APPEND PROPERTY COMPILE_OPTIONS "-idirafter${include_dir}")
endfunction()

file(REMOVE "${PROJECT_BINARY_DIR}/bundled.txt")
if(RANKFOLD_OPTIONAL_FORMATS)
  enable_language(C)  # FindHDF5 compiles a C program
  find_package(HDF5 1.10 QUIET COMPONENTS C)
  if(HDF5_FOUND)
    set(with_hdf5 ON)
    target_link_libraries(rankfold_optional_formats INTERFACE HDF5::HDF5)
  endif()

  find_path(NETCDF_INCLUDE_DIR netcdf.h HINTS ${netCDF_ROOT} ENV netCDF_ROOT PATH_SUFFIXES include)
  find_library(NETCDF_LIBRARY netcdf HINTS ${netCDF_ROOT} ENV netCDF_ROOT PATH_SUFFIXES lib)
  if(NETCDF_INCLUDE_DIR AND NETCDF_LIBRARY)
    set(with_netcdf ON)
    rankfold_load_when_needed(NETCDF "${NETCDF_LIBRARY}" "${NETCDF_INCLUDE_DIR}" src/io/hdf5/netcdf*.cpp)
  endif()

  find_path(GEOTIFF_INCLUDE_DIR geotiff.h HINTS ${GeoTIFF_ROOT} ENV GeoTIFF_ROOT
            PATH_SUFFIXES include geotiff include/geotiff libgeotiff)
  find_library(GEOTIFF_LIBRARY geotiff HINTS ${GeoTIFF_ROOT} ENV GeoTIFF_ROOT PATH_SUFFIXES lib)
  if(GEOTIFF_INCLUDE_DIR AND GEOTIFF_LIBRARY)
    set(with_geotiff ON)
    rankfold_load_when_needed(GEOTIFF "${GEOTIFF_LIBRARY}" "${GEOTIFF_INCLUDE_DIR}" src/io/geotiff/*.cpp BUNDLED)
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
  if(ARROW_LIBRARY AND PARQUET_LIBRARY AND NOT RANKFOLD_PORTABLE AND arrow_version GREATER_EQUAL 1500)  # the first with float16
    set(with_arrow ON)
    rankfold_helper(parquet src/io/parquet "${ARROW_INCLUDE_DIR}" conversation.cpp)
    target_compile_options(rankfold_parquet_helper PRIVATE -Wno-deprecated-declarations)  # no spelling suits all versions
    target_link_libraries(rankfold_parquet_helper PRIVATE "${PARQUET_LIBRARY}" "${ARROW_LIBRARY}")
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
    rankfold_helper(laz src/io/las/laz "${LASZIP_INCLUDE_DIR}" laz.cpp)
    rankfold_load_when_needed(LASZIP "${LASZIP_LIBRARY}" "${LASZIP_INCLUDE_DIR}" src/io/las/laz/laz.cpp BUNDLED)
  endif()
endif()

if(NOT with_arrow)
  rankfold_embed(src/io/parquet/conversation.cpp RANKFOLD_PARQUET_HELPER "${PROJECT_SOURCE_DIR}/src/io/parquet/helper.py")
endif()

# scripts/build ends with this line.
set(lacking "")
foreach(entry "hdf5;HDF5 (libhdf5-dev)" "netcdf;NetCDF (libnetcdf-dev)" "geotiff;GeoTIFF (libgeotiff-dev)"
        "lzf;compressed PCD (liblzf-dev)" "laszip;LAZ (liblaszip-dev, or conda-forge's laszip with LASzip_ROOT set to its folder)")
  list(POP_FRONT entry library)
  if(NOT with_${library})
    list(APPEND lacking "${entry}")
  endif()
endforeach()
list(JOIN lacking ", " lacking)
set(formats "This build has every format.")
if(lacking)
  set(formats "This build lacks these formats until you install their libraries and build again: ${lacking}.")
  if(RANKFOLD_PORTABLE)
    message(FATAL_ERROR "${formats}")
  endif()
endif()
if(NOT with_arrow)
  string(APPEND formats " Parquet needs: python3 -m pip install pyarrow numpy")
endif()
message(STATUS "${formats}")
file(WRITE "${PROJECT_BINARY_DIR}/formats.txt" "${formats}\n")

set_property(SOURCE src/io/parquet/conversation.cpp src/io/parquet/output.cpp APPEND PROPERTY
             COMPILE_DEFINITIONS RANKFOLD_WITH_ARROW=$<BOOL:${with_arrow}>)
target_compile_definitions(rankfold_optional_formats INTERFACE RANKFOLD_WITH_HDF5=$<BOOL:${with_hdf5}>
                           RANKFOLD_WITH_LASZIP=$<BOOL:${with_laszip}> RANKFOLD_WITH_LZF=$<BOOL:${with_lzf}>)
target_link_libraries(rankfold_io PRIVATE rankfold_optional_formats Boost::headers nlohmann_json::nlohmann_json
                      ${CMAKE_DL_LIBS})
