cmake_minimum_required(VERSION 3.25)
project(gfx942 LANGUAGES CXX)

find_package(gemmery REQUIRED)
gemmery_add_plugin(gfx942 SOURCES plugin.cpp TABLES gfx942.toml LIBRARIES gemmery::amdgpu)

find_package(doctest QUIET)
if(doctest_FOUND)
  enable_testing()
  add_executable(gfx942_tests tests.cpp)
  target_link_libraries(gfx942_tests PRIVATE gemmery::conformance doctest::doctest)
  add_test(NAME gfx942 COMMAND gfx942_tests)
endif()
