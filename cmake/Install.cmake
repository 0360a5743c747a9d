# `cmake --install build`, and `cpack` in the build folder for a .deb and an archive.

include(GNUInstallDirs)
set_target_properties(rankfold PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS rankfold)
install(PROGRAMS jobs/launch TYPE BIN RENAME rankfold-launch)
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
