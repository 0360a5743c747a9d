# One static library for each layer. A layer's include path holds links to its own folder and to those of the layers
# below it, and nothing else, so an include that points upwards does not compile.

# The sources under `folder` that this build can compile. Files named cuda*, or in a folder cuda, need the CUDA toolkit.
function(rankfold_sources result folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/${folder}/*.cpp" "${PROJECT_SOURCE_DIR}/${folder}/*.cu")
  if(NOT RANKFOLD_WITH_CUDA)
    list(FILTER sources EXCLUDE REGEX "(\\.cu|/cuda(_[^/]*|/[^/]*)?\\.cpp)$")
  endif()
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

# Compiles each of the target's folders as one file, since reading headers is most of a small file's time. So the private
# names in a folder must differ.
function(rankfold_unite target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${RANKFOLD_UNITY} UNITY_BUILD_MODE GROUP)
  # GCC takes an included source for a header.
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  foreach(source IN LISTS sources)
    get_filename_component(folder "${source}" DIRECTORY)
    get_filename_component(folder "${folder}" NAME)
    set_source_files_properties("${source}" PROPERTIES UNITY_GROUP ${folder})
  endforeach()
endfunction()

# Lets `target` and its users include "<last part of folder>/file.hpp".
function(rankfold_expose target scope folder)
  get_filename_component(name "${folder}" NAME)
  set(root "${PROJECT_BINARY_DIR}/include/${name}")
  file(MAKE_DIRECTORY "${root}")
  file(CREATE_LINK "${PROJECT_SOURCE_DIR}/${folder}" "${root}/${name}" SYMBOLIC)
  target_include_directories(${target} ${scope} "${root}")
endfunction()

# rankfold_layer(NAME FOLDER [LOWER_LAYER...]) makes the target rankfold_NAME.
function(rankfold_layer name folder)
  rankfold_sources(sources ${folder})
  add_library(rankfold_${name} STATIC ${sources})
  rankfold_unite(rankfold_${name})
  rankfold_expose(rankfold_${name} PUBLIC ${folder})
  list(TRANSFORM ARGN PREPEND rankfold_)
  target_link_libraries(rankfold_${name} PUBLIC ${ARGN})
endfunction()

# Files named *_sm90a.cu use instructions that no other architecture has. They are compiled for that one alone, whatever
# the build is for, and only such a card launches their kernels.
function(rankfold_add_kernel_sources target)
  set(portable ${ARGN})
  set(hopper ${ARGN})
  list(FILTER portable EXCLUDE REGEX "_sm90a\\.cu$")
  list(FILTER hopper INCLUDE REGEX "_sm90a\\.cu$")
  target_sources(${target} PRIVATE ${portable})
  if(hopper)
    add_library(${target}_sm90a OBJECT ${hopper})
    set_target_properties(${target}_sm90a PROPERTIES CUDA_ARCHITECTURES 90a-real)
    rankfold_expose(${target}_sm90a PRIVATE kernels)
    target_link_libraries(${target}_sm90a PRIVATE rankfold_core)
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:${target}_sm90a>)
  endif()
endfunction()

# Makes rankfold_kernels_NAME for each folder of kernels/, and rankfold_kernels for all of them.
function(rankfold_kernel_layers)
  # What several jobs share. Each may use those before it.
  set(shared exact quantile sums topk tree)
  add_library(rankfold_kernels INTERFACE)
  file(GLOB names CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}/kernels" "${PROJECT_SOURCE_DIR}/kernels/*")
  foreach(name IN LISTS names)
    rankfold_sources(sources kernels/${name})
    if(NOT sources)
      continue()
    endif()
    add_library(rankfold_kernels_${name} STATIC)
    rankfold_add_kernel_sources(rankfold_kernels_${name} ${sources})
    rankfold_expose(rankfold_kernels_${name} PUBLIC kernels)
    target_link_libraries(rankfold_kernels_${name} PUBLIC rankfold_core)
    foreach(lower IN LISTS shared)
      if(lower STREQUAL name)
        break()
      endif()
      target_link_libraries(rankfold_kernels_${name} PUBLIC $<TARGET_NAME_IF_EXISTS:rankfold_kernels_${lower}>)
    endforeach()
    target_link_libraries(rankfold_kernels INTERFACE rankfold_kernels_${name})
  endforeach()
endfunction()

# Hides all of a shared library's symbols but those that match, so that its copies of the CUDA runtime, CUB and the
# like never meet its host's.
function(rankfold_export_only target patterns)
  set(script "${CMAKE_CURRENT_BINARY_DIR}/${target}.exports")
  file(CONFIGURE OUTPUT "${script}" CONTENT "{ global: ${patterns}; local: *; };\n")
  target_link_options(${target} PRIVATE "LINKER:--version-script=${script}")
endfunction()
