# Defines ringpool::dependencies, which is what the archive needs at link time, if liburcu is there.
# Both the build and the installed package include this file.
set(ringpool_urcu_advice
    "ringpool needs liburcu. Install liburcu-dev (Debian, Ubuntu) or add its prefix to CMAKE_PREFIX_PATH.")
find_library(RINGPOOL_URCU_LIBRARY urcu-bp DOC "liburcu-bp.so or liburcu-bp.a")

if(RINGPOOL_URCU_LIBRARY AND NOT TARGET ringpool::dependencies)
  add_library(ringpool::dependencies INTERFACE IMPORTED GLOBAL)
  # By name, not by path, so that the linker takes the shared libraries by default and the archives with -static.
  get_filename_component(ringpool_urcu_directory "${RINGPOOL_URCU_LIBRARY}" DIRECTORY)
  target_link_directories(ringpool::dependencies INTERFACE "${ringpool_urcu_directory}")
  get_filename_component(ringpool_urcu_suffix "${RINGPOOL_URCU_LIBRARY}" EXT)
  foreach(ringpool_part urcu-bp urcu-common)
    # CMake uses only the name. Meson, which also reads this file, understands only the location.
    add_library(ringpool::${ringpool_part} INTERFACE IMPORTED GLOBAL)
    set_target_properties(ringpool::${ringpool_part} PROPERTIES IMPORTED_LIBNAME ${ringpool_part}
      IMPORTED_LOCATION "${ringpool_urcu_directory}/lib${ringpool_part}${ringpool_urcu_suffix}")
  endforeach()
  target_link_libraries(ringpool::dependencies INTERFACE ringpool::urcu-bp ringpool::urcu-common -lpthread)
endif()
