file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
include(${PROJECT_SOURCE_DIR}/cmake/WholeLibrary.cmake)
add_library(ringpool STATIC ${sources} ${CMAKE_CURRENT_BINARY_DIR}/whole_library.c)
add_library(ringpool::ringpool ALIAS ringpool)
set_target_properties(ringpool PROPERTIES POSITION_INDEPENDENT_CODE ON C_STANDARD 11 C_VISIBILITY_PRESET hidden
                                          ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_include_directories(ringpool PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                    PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(ringpool PRIVATE _GNU_SOURCE RINGPOOL_VERSION="${PROJECT_VERSION}")
target_compile_options(ringpool PRIVATE -includesys/exports.h $<$<C_COMPILER_ID:GNU>:-fno-semantic-interposition>)
# One wide load of two fields that were just stored one by one stalls for longer than a job takes.
target_compile_options(ringpool PRIVATE -fno-tree-slp-vectorize)
if(PROJECT_IS_TOP_LEVEL)
  target_compile_options(ringpool PRIVATE -Wpedantic -Wconversion -Wcast-qual -Wundef -Wvla -Wformat=2)
endif()
# If dlclose unloaded liburcu with a plugin, a thread that had used a name would crash when it exited.
target_link_options(ringpool INTERFACE -Wl,-z,nodelete)
# Installed, a private dependency would be inside $<LINK_ONLY>, which Meson cannot read.
target_link_libraries(ringpool PRIVATE $<BUILD_INTERFACE:ringpool::dependencies>
                               INTERFACE $<INSTALL_INTERFACE:ringpool::dependencies>)
