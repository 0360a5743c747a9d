cmake_minimum_required(VERSION 3.22)
project(rankfold VERSION 0.2.0 DESCRIPTION "Big array jobs on many GPUs, with the same bytes on any number" LANGUAGES CXX)

option(RANKFOLD_CUDA "Build the CUDA back end if nvcc is found" ON)
option(RANKFOLD_OPTIONAL_FORMATS "Use the optional file format libraries that are found" ON)
option(RANKFOLD_PORTABLE "For scripts/wheel: need every format, and name no library of this machine" OFF)
option(RANKFOLD_PYTHON_MODULE "Build the Python module, which needs nanobind" OFF)
option(RANKFOLD_TESTS "Build the tests" OFF)
option(RANKFOLD_BENCHMARKS "Build the benchmarks" OFF)
option(RANKFOLD_UNITY "Compile a folder at a time, which is faster from cold and slower after an edit" ON)
option(RANKFOLD_WERROR "Treat warnings as errors" OFF)

include(cmake/Toolchain.cmake)
include(cmake/Layers.cmake)

set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)

# conda-forge has no static Boost, and Debian's cannot go into a wheel's shared library.
if(NOT DEFINED ENV{CONDA_PREFIX} AND NOT SKBUILD)
  set(Boost_USE_STATIC_LIBS ON)
endif()
find_package(Boost 1.74 REQUIRED CONFIG COMPONENTS program_options)
find_package(fmt 8 REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(Threads REQUIRED)
find_path(HWLOC_INCLUDE_DIR hwloc.h REQUIRED)
find_library(HWLOC_LIBRARY hwloc REQUIRED)

rankfold_layer(core core)
target_link_libraries(rankfold_core PUBLIC fmt::fmt Threads::Threads PRIVATE OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
target_include_directories(rankfold_core PUBLIC include)
target_compile_definitions(rankfold_core PUBLIC RANKFOLD_WITH_CUDA=$<BOOL:${RANKFOLD_WITH_CUDA}>)
if(fmt_VERSION VERSION_GREATER_EQUAL 12) # whose core.h otherwise lacks fmt::format
  target_compile_definitions(rankfold_core PUBLIC FMT_DEPRECATED_HEAVY_CORE)
endif()
if(RANKFOLD_WITH_CUDA)
  target_link_libraries(rankfold_core PUBLIC CUDA::cudart_static)
endif()

rankfold_layer(comm comm core)
target_link_libraries(rankfold_comm PRIVATE "${HWLOC_LIBRARY}")
target_include_directories(rankfold_comm SYSTEM PRIVATE "${HWLOC_INCLUDE_DIR}")
include(cmake/Nccl.cmake)
include(cmake/Mpi.cmake)

rankfold_kernel_layers()

rankfold_layer(io src/io core)
include(cmake/OptionalFormats.cmake)

rankfold_layer(pipeline src/pipeline io comm)
target_link_libraries(rankfold_pipeline PRIVATE Boost::headers)

rankfold_layer(algorithms src/algorithms pipeline kernels)

rankfold_layer(plot src/plot io)
rankfold_layer(commands src/commands algorithms plot)
target_link_libraries(rankfold_commands PRIVATE nlohmann_json::nlohmann_json)

rankfold_layer(program src/program commands)
target_link_libraries(rankfold_program PRIVATE Boost::program_options)

# These layers run once a tile at most, and take much longer to compile at -O3.
foreach(layer comm pipeline algorithms plot commands program)
  target_compile_options(rankfold_${layer} PRIVATE $<$<CONFIG:Release>:-O2>)
endforeach()

# The three doors. Each holds all that it needs, so that it can be copied alone.

add_executable(rankfold src/main.cpp)
target_link_libraries(rankfold PRIVATE rankfold_program)
target_compile_definitions(rankfold PRIVATE RANKFOLD_VERSION="${PROJECT_VERSION}")

if(NOT SKBUILD)
  add_library(rankfold_library SHARED src/library/context.cpp)
  add_library(rankfold::rankfold ALIAS rankfold_library)
  target_link_libraries(rankfold_library PUBLIC MPI::MPI_CXX PRIVATE rankfold_algorithms)
  target_include_directories(rankfold_library PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
  target_compile_features(rankfold_library PUBLIC cxx_std_20)
  rankfold_export_only(rankfold_library "_ZN8rankfold7Context*; _ZNK8rankfold7Context*; _ZN8rankfold7releaseEv; _ZT?N8rankfold5ErrorE")
  # The structs of options grow from release to release, so callers are compiled again for each.
  set_target_properties(rankfold_library PROPERTIES OUTPUT_NAME rankfold EXPORT_NAME rankfold VERSION ${PROJECT_VERSION}
                        SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR} INSTALL_RPATH_USE_LINK_PATH ON)
endif()

if(RANKFOLD_PYTHON_MODULE OR SKBUILD)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
  add_subdirectory(python)
endif()

include(cmake/Install.cmake)

if(RANKFOLD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(RANKFOLD_BENCHMARKS AND RANKFOLD_WITH_CUDA)
  add_subdirectory(bench)
endif()
