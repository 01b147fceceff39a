# What cpack makes: a .deb and a tarball of the installed files.
set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_CONTACT "The ringpool maintainers")
set(CPACK_PACKAGE_DESCRIPTION "The static C library, its headers, and its pkg-config and CMake files.")
set(CPACK_PACKAGE_FILE_NAME ringpool-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_VERBATIM_VARIABLES ON)

set(CPACK_DEBIAN_PACKAGE_NAME libringpool-dev)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
# ConcurrencyKit is not among them: only its inline functions are used, and no public header includes it.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6-dev, liburcu-dev (>= 0.13)")
include(CPack)
