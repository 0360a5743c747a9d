# NCCL is opened at run time, so the build needs only its header, and a lone process never loads it.

if(RANKFOLD_WITH_CUDA)
  find_path(NCCL_INCLUDE_DIR nccl.h HINTS ENV NCCL_HOME ENV NCCL_ROOT ${CUDAToolkit_INCLUDE_DIRS} PATH_SUFFIXES include)
endif()

if(RANKFOLD_WITH_CUDA AND NCCL_INCLUDE_DIR)
  target_include_directories(rankfold_comm SYSTEM PRIVATE "${NCCL_INCLUDE_DIR}")
  target_compile_definitions(rankfold_comm PRIVATE RANKFOLD_WITH_NCCL=1)
elseif(RANKFOLD_PORTABLE)
  message(FATAL_ERROR "A portable wheel needs nvcc and nccl.h")
else()
  message(STATUS "Building without NCCL: ranks will merge through MPI")
  get_target_property(comm_sources rankfold_comm SOURCES)
  list(FILTER comm_sources EXCLUDE REGEX "/nccl_transport[^/]*$")
  set_property(TARGET rankfold_comm PROPERTY SOURCES ${comm_sources})
  target_compile_definitions(rankfold_comm PRIVATE RANKFOLD_WITH_NCCL=0)
endif()

# Where the libraries that are opened at run time are looked for, after LD_LIBRARY_PATH.
if(RANKFOLD_WITH_CUDA)
  set(CMAKE_BUILD_RPATH "${CUDAToolkit_LIBRARY_DIR}")
  set(CMAKE_INSTALL_RPATH "${CUDAToolkit_LIBRARY_DIR}")
endif()
