# CI builds the examples against an installed tree. This only tells clang-tidy and editors how to read them.
if(TARGET gemmery::amdgpu)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/sdk/examples/*/*.cpp)
  add_library(gemmery_examples OBJECT EXCLUDE_FROM_ALL ${sources})
  target_link_libraries(gemmery_examples PRIVATE gemmery::conformance gemmery::amdgpu doctest::doctest)
endif()
