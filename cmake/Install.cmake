# `cmake --install build`, and `cpack` in the build folder for a .deb and an archive.

include(GNUInstallDirs)
set_target_properties(rankfold PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

# A wheel holds the module, the launcher, and the program as a script that calls the module's library.
if(SKBUILD)
  set_target_properties(rankfold PROPERTIES EXCLUDE_FROM_ALL ON)
  install(PROGRAMS python/program.py DESTINATION "${SKBUILD_SCRIPTS_DIR}" RENAME rankfold)
  install(PROGRAMS jobs/launch DESTINATION "${SKBUILD_SCRIPTS_DIR}" RENAME rankfold-launch)
  return()
endif()

install(TARGETS rankfold)
install(PROGRAMS jobs/launch TYPE BIN RENAME rankfold-launch)

include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/rankfold)
install(TARGETS rankfold_library EXPORT rankfold INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/rankfold TYPE INCLUDE)
install(EXPORT rankfold NAMESPACE rankfold:: FILE rankfold-targets.cmake DESTINATION ${package_folder})
write_basic_package_version_file(rankfold-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/rankfold-config.cmake "${PROJECT_BINARY_DIR}/rankfold-config-version.cmake"
        DESTINATION ${package_folder})

install(DIRECTORY jobs DESTINATION ${CMAKE_INSTALL_DATADIR}/rankfold USE_SOURCE_PERMISSIONS)
install(FILES README.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_CONTACT "The rankfold maintainers")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS openmpi-bin)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS libnccl2)
include(CPack)
