# Only that every fault still fits the sources. run.py without --check takes minutes.
if(RINGPOOL_SANITIZE)
  return()
endif()
find_package(Python3 REQUIRED COMPONENTS Interpreter)
add_test(NAME mutants.apply COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/run.py --check)
set_tests_properties(mutants.apply PROPERTIES TIMEOUT 60)
