# A user's project. ROUTE says how it gets ringpool, and FROM says from where.
cmake_minimum_required(VERSION 3.21)
project(consumer C)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

if(ROUTE STREQUAL "find_package")
  find_package(ringpool 0.1 REQUIRED PATHS ${FROM} NO_DEFAULT_PATH)
  find_package(ringpool REQUIRED) # as two parts of one project would
elseif(ROUTE STREQUAL "add_subdirectory")
  add_subdirectory(${FROM} ringpool)
elseif(ROUTE STREQUAL "FetchContent")
  include(FetchContent)
  FetchContent_Declare(ringpool GIT_REPOSITORY ${FROM} GIT_TAG main)
  FetchContent_MakeAvailable(ringpool)
endif()

set(TOUR tour.c CACHE STRING "The file that defines tour()")
add_executable(app ../programs/main.c ../programs/${TOUR})
target_link_libraries(app PRIVATE ringpool::ringpool)

if(ROUTE STREQUAL "find_package")
  add_library(plugin MODULE EXCLUDE_FROM_ALL ../programs/tour.c)
  target_link_libraries(plugin PRIVATE ringpool::ringpool)
endif()
if(EXAMPLES)
  add_subdirectory(${EXAMPLES} examples)
endif()
