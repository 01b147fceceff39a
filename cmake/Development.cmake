# Settings for work on ringpool itself. A parent project never sees them.
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_C_STANDARD 11)
enable_testing()
find_package(Threads REQUIRED)

option(RINGPOOL_WERROR "Treat compiler warnings as errors" OFF)
set(RINGPOOL_SANITIZE "" CACHE STRING "Value for -fsanitize=, such as address,undefined or thread")

add_compile_definitions(_GNU_SOURCE)
if(RINGPOOL_SANITIZE OR CMAKE_BUILD_TYPE STREQUAL "Debug")
  add_compile_definitions(RP_ASSERTIONS) # see src/sys/invariant.h
endif()
add_compile_options(-Wall -Wextra -Wshadow
                    "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes>")
if(RINGPOOL_WERROR)
  add_compile_options(-Werror)
endif()
if(RINGPOOL_SANITIZE)
  # At -O3 the instrumented library takes longer to build than all its tests take to run.
  add_compile_options(-fsanitize=${RINGPOOL_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1 -O1)
  add_link_options(-fsanitize=${RINGPOOL_SANITIZE})
endif()
