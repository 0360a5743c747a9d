find_package(GTest REQUIRED)
include(GoogleTest)

add_library(rankfold_test_support STATIC support/devices.cpp)
target_link_libraries(rankfold_test_support PUBLIC rankfold_core GTest::gtest GTest::gtest_main)
rankfold_expose(rankfold_test_support PUBLIC tests/support)

# Tests hold references that are plain rather than fast, and there are many to compile.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-O1>)

# rankfold_tests(FOLDER LAYER) makes test_<last part of FOLDER> from the sources in tests/FOLDER.
function(rankfold_tests folder layer)
  rankfold_sources(sources tests/${folder})
  if(NOT sources)
    return()
  endif()
  get_filename_component(name ${folder} NAME)
  add_executable(test_${name} ${sources})
  rankfold_unite(test_${name})
  target_link_libraries(test_${name} PRIVATE rankfold_test_support $<TARGET_NAME_IF_EXISTS:rankfold_${layer}>)
  gtest_discover_tests(test_${name} TEST_PREFIX ${name}. DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
                       PROPERTIES TIMEOUT 300 LABELS "quick-unit")
endfunction()

foreach(layer core comm io plot pipeline library)
  rankfold_tests(${layer} ${layer})
endforeach()
add_dependencies(test_library rankfold)
file(GLOB kernels CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/kernels" kernels/*)
foreach(kernel IN LISTS kernels)
  rankfold_tests(kernels/${kernel} kernels_${kernel})
endforeach()

add_executable(resident support/resident.cpp)
target_link_libraries(resident PRIVATE rankfold_program)

# tests/fuzz/run.py links it with libFuzzer. Here it is only held to the code that it calls.
add_library(fuzz_target OBJECT fuzz/read_file.cpp)
target_link_libraries(fuzz_target PRIVATE rankfold_io)

find_path(RANDOM123_INCLUDE_DIR Random123/philox.h REQUIRED)
target_include_directories(test_recur SYSTEM PRIVATE "${RANDOM123_INCLUDE_DIR}")

# The system's Python comes first, because that is where apt puts NumPy and pytest.
find_program(RANKFOLD_PYTHON python3 HINTS /usr/bin REQUIRED)

# rankfold_pytests(FOLDER PYTHON) makes a test of each file in tests/FOLDER.
function(rankfold_pytests folder python)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${folder}/test_*.py)
  # The caller's PYTHONPATH stays, since it may hold the libraries that the tests compare with.
  set(environment "RANKFOLD_PROGRAM=set:$<TARGET_FILE:rankfold>"
                  "PYTHONPATH=path_list_prepend:${PROJECT_BINARY_DIR}/python:${CMAKE_CURRENT_SOURCE_DIR}/cli/support")
  foreach(file IN LISTS files)
    get_filename_component(name ${file} NAME_WE)
    add_test(NAME ${folder}.${name} COMMAND ${python} -B -m pytest -q -rs -p no:cacheprovider -p skips ${file})
    set_tests_properties(${folder}.${name} PROPERTIES ENVIRONMENT_MODIFICATION "${environment}" TIMEOUT 1200
                         SKIP_RETURN_CODE 77)
  endforeach()
endfunction()

rankfold_pytests(cli ${RANKFOLD_PYTHON})
foreach(name add cells dot generate las stats stored_checkpoints tables)
  set_tests_properties(cli.test_${name} PROPERTIES LABELS quick)
endforeach()
# These are long when they run, and must start first even if CTest remembers them as skipped.
set_tests_properties(cli.test_slurm PROPERTIES COST 1000)
if(RANKFOLD_PYTHON_MODULE)
  rankfold_pytests(python ${Python_EXECUTABLE})
  set_tests_properties(python.test_packaging PROPERTIES COST 1000)
endif()
