cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

set(GEMMERY_GIT_URL "" CACHE STRING "Build Gemmery from this repository, instead of using an installed one")
if(GEMMERY_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(gemmery GIT_REPOSITORY ${GEMMERY_GIT_URL} GIT_TAG HEAD)
  FetchContent_MakeAvailable(gemmery)
else()
  find_package(gemmery REQUIRED)
endif()

add_executable(consumer consumer.cpp)
target_link_libraries(consumer PRIVATE gemmery::core)
