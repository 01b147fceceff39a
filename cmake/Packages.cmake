# What cpack makes: a .deb and a tarball of the installed files.

# The compiler is asked, because a cross build need not set CMAKE_SYSTEM_PROCESSOR and cpack would ask the host.
include(CheckSymbolExists)
check_symbol_exists(__aarch64__ "" RINGPOOL_TARGETS_ARM)
if(RINGPOOL_TARGETS_ARM)
  set(processor aarch64)
  set(debian_architecture arm64)
else()
  set(processor x86_64)
  set(debian_architecture amd64)
endif()

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_CONTACT "The ringpool maintainers")
set(CPACK_PACKAGE_DESCRIPTION "The static C library, its headers, and its pkg-config and CMake files.")
set(CPACK_PACKAGE_FILE_NAME ringpool-${PROJECT_VERSION}-linux-${processor})
set(CPACK_VERBATIM_VARIABLES ON)

set(CPACK_DEBIAN_PACKAGE_NAME libringpool-dev)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE ${debian_architecture})
set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
# ConcurrencyKit is not among them: only its inline functions are used, and no public header includes it.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6-dev, liburcu-dev (>= 0.13)")
include(CPack)
