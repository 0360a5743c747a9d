cmake_minimum_required(VERSION 3.22)
project(rankfold VERSION 0.1.0 DESCRIPTION "Big array jobs on many GPUs, with the same bytes on any number" LANGUAGES CXX)

option(RANKFOLD_CUDA "Build the CUDA back end if nvcc is found" ON)
option(RANKFOLD_OPTIONAL_FORMATS "Use the optional file format libraries that are found" ON)
option(RANKFOLD_TESTS "Build the tests" OFF)
option(RANKFOLD_BENCHMARKS "Build the benchmarks" OFF)
option(RANKFOLD_WERROR "Treat warnings as errors" OFF)

include(cmake/Toolchain.cmake)
include(cmake/Layers.cmake)

set(Boost_USE_STATIC_LIBS ON)
set(MPI_CXX_SKIP_MPICXX ON)
find_package(Boost 1.74 REQUIRED CONFIG COMPONENTS program_options)
find_package(fmt 8 REQUIRED)
find_package(MPI REQUIRED COMPONENTS CXX)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(Threads REQUIRED)
find_path(RANDOM123_INCLUDE_DIR Random123/philox.h REQUIRED)

rankfold_layer(core core)
target_link_libraries(rankfold_core PUBLIC fmt::fmt Threads::Threads PRIVATE OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
target_include_directories(rankfold_core SYSTEM PUBLIC "${RANDOM123_INCLUDE_DIR}")
target_compile_definitions(rankfold_core PUBLIC RANKFOLD_WITH_CUDA=$<BOOL:${RANKFOLD_WITH_CUDA}>)
if(RANKFOLD_WITH_CUDA)
  target_link_libraries(rankfold_core PUBLIC CUDA::cudart_static)
endif()

rankfold_layer(comm comm core)
target_link_libraries(rankfold_comm PRIVATE MPI::MPI_CXX)
include(cmake/Nccl.cmake)

rankfold_kernel_layers()

rankfold_layer(io src/io core)
include(cmake/OptionalFormats.cmake)

rankfold_layer(pipeline src/pipeline io comm)
target_link_libraries(rankfold_pipeline PRIVATE nlohmann_json::nlohmann_json Boost::headers)

rankfold_layer(commands src/commands pipeline kernels)
target_link_libraries(rankfold_commands PRIVATE Boost::program_options)

# These layers run once a tile at most, and take much longer to compile at -O3.
foreach(layer comm pipeline commands)
  target_compile_options(rankfold_${layer} PRIVATE $<$<CONFIG:Release>:-O1>)
endforeach()

add_executable(rankfold src/main.cpp)
target_link_libraries(rankfold PRIVATE rankfold_commands)
target_compile_definitions(rankfold PRIVATE RANKFOLD_VERSION="${PROJECT_VERSION}")

include(cmake/Install.cmake)

if(RANKFOLD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(RANKFOLD_BENCHMARKS AND RANKFOLD_WITH_CUDA)
  add_subdirectory(bench)
endif()
