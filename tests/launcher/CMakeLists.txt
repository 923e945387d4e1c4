if(NOT TARGET gemmery::launcher)
  return()
endif()
find_package(nlohmann_json REQUIRED)

# Each of these two directories is a ROCM_PATH.
set(rocm ${CMAKE_CURRENT_BINARY_DIR}/rocm)
set(rocm_6 ${CMAKE_CURRENT_BINARY_DIR}/rocm-6)
add_library(stand_in_hip SHARED stand_in/hip.cpp stand_in/loader.cpp)
set_target_properties(stand_in_hip PROPERTIES OUTPUT_NAME amdhip64 LIBRARY_OUTPUT_DIRECTORY ${rocm}/lib)
target_link_libraries(stand_in_hip PRIVATE gemmery::core gemmery_hip_headers nlohmann_json::nlohmann_json)
target_compile_options(stand_in_hip PRIVATE ${quick_build})

add_library(stand_in_hip_6 MODULE stand_in/hip_6.cpp)
set_target_properties(stand_in_hip_6 PROPERTIES OUTPUT_NAME amdhip64 SUFFIX .so.6 LIBRARY_OUTPUT_DIRECTORY ${rocm_6}/lib)
target_link_libraries(stand_in_hip_6 PRIVATE stand_in_hip)
# An rpath, unlike a runpath, comes before LD_LIBRARY_PATH, where the user's own libamdhip64.so may be.
target_link_options(stand_in_hip_6 PRIVATE LINKER:--disable-new-dtags)

# A program that loads a sanitized library must be sanitized itself, with the same compiler's runtime.
set(c_compiler cc)
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=[^ ]+")
  set(c_compiler "${CMAKE_CXX_COMPILER} ${CMAKE_MATCH_0} -x c")
endif()
gemmery_add_tests(launcher CLI TARGETS ${GEMMERY_GPUS} LIBRARIES gemmery::jit gemmery_hip_headers stand_in_hip)
add_dependencies(launcher_tests stand_in_hip_6)
# The runtime that the test program links must win over this one.
foreach(target ${GEMMERY_GPUS})
  set_property(TEST launcher.${target} APPEND PROPERTY ENVIRONMENT ROCM_PATH=${rocm_6})
endforeach()
target_compile_definitions(launcher_tests PRIVATE STAND_IN_ROCM="${rocm}" STAND_IN_ROCM_6="${rocm_6}"
  HIP_INCLUDE_DIRECTORY="${HIP_INCLUDE_DIR}" C_COMPILER="${c_compiler}")
