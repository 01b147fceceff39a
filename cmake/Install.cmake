# Installs the archive, the headers, ringpool.pc and the CMake package. The installed tree can be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

install(TARGETS ringpool EXPORT ringpool-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/ringpool TYPE INCLUDE)

set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/ringpool)
write_basic_package_version_file(ringpool-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT ringpool-targets NAMESPACE ringpool:: DESTINATION ${package_directory})
install(FILES cmake/ringpool-config.cmake cmake/Liburcu.cmake ${PROJECT_BINARY_DIR}/ringpool-config-version.cmake
        DESTINATION ${package_directory})

cmake_path(RELATIVE_PATH CMAKE_INSTALL_PREFIX BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
           OUTPUT_VARIABLE pc_to_prefix)
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX}
           OUTPUT_VARIABLE prefix_to_headers)
configure_file(cmake/ringpool.pc.in ringpool.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/ringpool.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
