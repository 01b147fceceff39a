# What find_package(ringpool) reads. It defines the target ringpool::ringpool.
include("${CMAKE_CURRENT_LIST_DIR}/Liburcu.cmake")
if(NOT TARGET ringpool::dependencies)
  set(ringpool_FOUND FALSE)
  set(ringpool_NOT_FOUND_MESSAGE "${ringpool_urcu_advice}")
  return()
endif()
include("${CMAKE_CURRENT_LIST_DIR}/ringpool-targets.cmake")
