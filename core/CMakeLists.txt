find_package(Boost 1.74 REQUIRED)
find_package(tomlplusplus 3.3 REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
add_library(gemmery_core SHARED ${sources})
add_library(gemmery::core ALIAS gemmery_core)
target_include_directories(gemmery_core PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> PRIVATE src)
target_link_libraries(gemmery_core PUBLIC gemmery::sdk PRIVATE Boost::headers tomlplusplus::tomlplusplus ${CMAKE_DL_LIBS})
