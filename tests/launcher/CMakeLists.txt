if(NOT TARGET gemmery::launcher)
  return()
endif()

set(stand_in_directory ${CMAKE_CURRENT_BINARY_DIR}/stand_in)
add_library(stand_in_hip SHARED stand_in/hip.cpp)
set_target_properties(stand_in_hip PROPERTIES OUTPUT_NAME amdhip64 LIBRARY_OUTPUT_DIRECTORY ${stand_in_directory})
target_link_libraries(stand_in_hip PRIVATE gemmery::core gemmery_hip_headers)

# A program that loads a sanitized library must be sanitized itself.
string(REGEX MATCH "-fsanitize=[^ ]+" sanitizer_flags "${CMAKE_CXX_FLAGS}")
gemmery_add_tests(launcher CLI TARGETS ${GEMMERY_GPUS} LIBRARIES gemmery::launcher gemmery_hip_headers stand_in_hip)
target_compile_definitions(launcher_tests PRIVATE
  STAND_IN_DIRECTORY="${stand_in_directory}" HIP_INCLUDE_DIRECTORY="${HIP_INCLUDE_DIR}" SANITIZER_FLAGS="${sanitizer_flags}")
