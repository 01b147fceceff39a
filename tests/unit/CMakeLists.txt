add_library(unit_plugin MODULE plugin/plugin.c)
target_include_directories(unit_plugin PRIVATE ${PROJECT_SOURCE_DIR}/include)

file(GLOB topics CONFIGURE_DEPENDS *.c)
add_executable(unit_tests ${topics})
add_dependencies(unit_tests unit_plugin)
target_link_libraries(unit_tests PRIVATE ringpool ringpool::dependencies test_criterion ${CMAKE_DL_LIBS})
target_include_directories(unit_tests PRIVATE ${PROJECT_SOURCE_DIR}/src) # for the parts that have tests of their own
target_compile_definitions(unit_tests PRIVATE PROJECT_VERSION="${PROJECT_VERSION}"
                                              ALERTS_SCRIPT="${CMAKE_CURRENT_SOURCE_DIR}/alerts/check.sh"
                                              PLUGIN_PATH="$<TARGET_FILE:unit_plugin>")
# The tests' own speed matters little, and optimising them would take most of the build's time.
target_compile_options(unit_tests PRIVATE -Og)
foreach(function malloc calloc aligned_alloc realloc strdup free mmap munmap) # counted in memory.c
  target_link_options(unit_tests PRIVATE LINKER:--wrap=${function})
endforeach()

add_test(NAME unit COMMAND unit_tests)
set_tests_properties(unit PROPERTIES TIMEOUT 300)

if(NOT RINGPOOL_SANITIZE)
  add_test(NAME unit_child_pools
           COMMAND unit_tests --filter "@(bound|cancel|ctx|deadlock|ending|group|keys|registry|retry|shutdown|submit|token)/*")
  set_tests_properties(unit_child_pools PROPERTIES TIMEOUT 300 ENVIRONMENT UNIT_CHILD_POOLS=1)
endif()
