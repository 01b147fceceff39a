# Finds what the sources need, and adds the headers to ringpool::dependencies.
# Both sets of headers are made for one architecture, so a cross build sets these variables to the target's.
find_path(RINGPOOL_CK_INCLUDE_DIR ck_md.h DOC "The directory of ConcurrencyKit's ck_md.h and ck_pr.h")
if(NOT RINGPOOL_CK_INCLUDE_DIR)
  message(FATAL_ERROR "ringpool needs ConcurrencyKit's headers. Install libck-dev (Debian, Ubuntu) or add "
                      "their prefix to CMAKE_PREFIX_PATH.")
endif()

include(${CMAKE_CURRENT_LIST_DIR}/Liburcu.cmake)
find_path(RINGPOOL_URCU_INCLUDE_DIR urcu/urcu-bp.h DOC "The directory that holds urcu/urcu-bp.h")
if(NOT RINGPOOL_URCU_LIBRARY OR NOT RINGPOOL_URCU_INCLUDE_DIR)
  message(FATAL_ERROR "${ringpool_urcu_advice}")
endif()

target_include_directories(ringpool::dependencies INTERFACE "${RINGPOOL_CK_INCLUDE_DIR}"
                                                            "${RINGPOOL_URCU_INCLUDE_DIR}")
