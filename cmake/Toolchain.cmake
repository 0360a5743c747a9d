# Languages and compiler flags. Sets RANKFOLD_WITH_CUDA.

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The same bytes on every back end: a multiply and an add fuse only where the code says fma.
set(host_flags -ffp-contract=off -fno-math-errno -Wall -Wextra -Wshadow -Wno-missing-field-initializers -Wno-psabi)
if(RANKFOLD_WERROR)
  list(APPEND host_flags -Werror)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${host_flags};-fopenmp-simd>")

set(RANKFOLD_WITH_CUDA OFF)
if(RANKFOLD_CUDA)
  find_program(CMAKE_CUDA_COMPILER nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES bin)
  if(CMAKE_CUDA_COMPILER)
    find_package(CUDAToolkit 12)
    set(RANKFOLD_WITH_CUDA ${CUDAToolkit_FOUND})
  endif()
endif()

if(RANKFOLD_WITH_CUDA)
  set(CMAKE_CUDA_ARCHITECTURES "80-real;90" CACHE STRING "CUDA architectures, 80 or later")
  enable_language(CUDA)
  # CMake before 3.25.2 does not know nvcc's flag for C++20.
  set(cuda_flags -std=c++20 --fmad=false --expt-relaxed-constexpr --extended-lambda)
  set(CMAKE_CUDA_STANDARD_DEFAULT "")
  # fmt 9 turns constexpr off for nvcc, and then its checks of format strings do not compile.
  list(APPEND cuda_flags -DFMT_USE_CONSTEXPR=1)
  list(TRANSFORM host_flags PREPEND -Xcompiler= OUTPUT_VARIABLE forwarded_flags)
  if(RANKFOLD_WERROR)
    list(APPEND cuda_flags --Werror=all-warnings)
  endif()
  add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:${cuda_flags};${forwarded_flags}>")
else()
  message(STATUS "Building without CUDA: rankfold will run on the CPU only")
endif()
