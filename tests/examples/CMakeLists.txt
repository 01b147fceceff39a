# Runs the example programs as a user would, against servers and clients on loopback.
if(NOT RINGPOOL_BUILD_EXAMPLES)
  return()
endif()
find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)

set(suites compressd patterns pgzip urlcheck urlcheck_lists)
if(TARGET streamworker)
  list(APPEND suites streamworker)
endif()
foreach(suite IN LISTS suites)
  add_test(NAME examples.${suite} COMMAND Python3::Interpreter -B -m unittest -v test_${suite}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(examples.${suite} PROPERTIES TIMEOUT 300
                       ENVIRONMENT RINGPOOL_EXAMPLES=$<TARGET_FILE_DIR:urlcheck>)
endforeach()

if(CURL_VERSION VERSION_GREATER_EQUAL 7.87)
  add_library(hanging_lookup MODULE hanging_lookup.c)
  set_property(TEST examples.urlcheck APPEND PROPERTY ENVIRONMENT
               RINGPOOL_HANGING_LOOKUP=$<TARGET_FILE:hanging_lookup>)
endif()
