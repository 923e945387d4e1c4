# Only HIP's headers are needed here. Its runtime is found when a program first launches.
find_path(HIP_INCLUDE_DIR hip/hip_runtime_api.h HINTS $ENV{ROCM_PATH}/include /opt/rocm/include)
if(NOT HIP_INCLUDE_DIR)
  message(STATUS "No HIP headers: building without the launcher and `run --device`")
  return()
endif()

add_library(gemmery_hip_headers INTERFACE)
target_include_directories(gemmery_hip_headers SYSTEM INTERFACE ${HIP_INCLUDE_DIR})
target_compile_definitions(gemmery_hip_headers INTERFACE __HIP_PLATFORM_AMD__)

add_library(gemmery_launcher SHARED code_object.cpp device_executor.cpp hip_library.cpp hip_runtime.cpp launcher.cpp)
add_library(gemmery::launcher ALIAS gemmery_launcher)
target_include_directories(gemmery_launcher PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(gemmery_launcher PUBLIC gemmery::sdk PRIVATE $<BUILD_INTERFACE:gemmery_hip_headers> ${CMAKE_DL_LIBS})
