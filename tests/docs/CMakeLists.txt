# Tests that the documents are true to the code. No sanitizer has anything to add.
if(RINGPOOL_SANITIZE)
  return()
endif()
find_package(Python3 REQUIRED COMPONENTS Interpreter)

add_test(NAME docs.layers COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/test_layers.py)
set_tests_properties(docs.layers PROPERTIES TIMEOUT 60)

# test_pages.py builds these with their recipes. This target only tells the linter how to read them.
file(GLOB bad_days CONFIGURE_DEPENDS bad_days/*.c)
add_library(bad_days OBJECT EXCLUDE_FROM_ALL ${bad_days})
target_link_libraries(bad_days PRIVATE ringpool::ringpool)

if(RINGPOOL_INSTALL)
  add_test(NAME docs.pages COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/test_pages.py)
  set_tests_properties(docs.pages PROPERTIES TIMEOUT 600 ENVIRONMENT BUILD=${PROJECT_BINARY_DIR})
endif()
