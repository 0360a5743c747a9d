# The module is put together in the build folder's python/, so that PYTHONPATH can name it without installing.

execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG REQUIRED)

rankfold_sources(sources python)
nanobind_add_module(rankfold_python NB_STATIC NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN rankfold ${sources})
get_target_property(nanobind_library rankfold_python LINK_LIBRARIES)
list(FILTER nanobind_library INCLUDE REGEX "^nanobind")
target_compile_options(${nanobind_library} PRIVATE -w)
target_link_libraries(rankfold_python PRIVATE rankfold_commands)
target_compile_definitions(rankfold_python PRIVATE RANKFOLD_VERSION="${PROJECT_VERSION}")
rankfold_unite(rankfold_python)
rankfold_expose(rankfold_python PRIVATE python)
rankfold_export_only(rankfold_python PyInit__native)

set(package "${CMAKE_CURRENT_BINARY_DIR}/rankfold")
set_target_properties(rankfold_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY "${package}"
                      INSTALL_RPATH_USE_LINK_PATH ON)
file(MAKE_DIRECTORY "${package}")
file(GLOB files CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/rankfold" rankfold/*.py rankfold/*.pyi
     rankfold/py.typed)
foreach(name IN LISTS files)
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/rankfold/${name}" "${package}/${name}" SYMBOLIC)
endforeach()

if(SKBUILD)
  target_link_libraries(rankfold_python PRIVATE rankfold_program)
  target_compile_definitions(rankfold_python PRIVATE RANKFOLD_WITH_PROGRAM)
  install(TARGETS rankfold_python LIBRARY DESTINATION rankfold)
endif()
