find_package(LLVM 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22)
llvm_map_components_to_libnames(llvm_libraries
  AMDGPUAsmParser AMDGPUDesc AMDGPUDisassembler AMDGPUInfo AMDGPUUtils MC MCParser MCDisassembler Object BinaryFormat)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(gemmery_amdgpu SHARED ${sources})
add_library(gemmery::amdgpu ALIAS gemmery_amdgpu)
target_include_directories(gemmery_amdgpu PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> PRIVATE .)
target_include_directories(gemmery_amdgpu SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(gemmery_amdgpu PUBLIC gemmery::sdk PRIVATE ${llvm_libraries})
# A host may have loaded its own LLVM, so ours must stay invisible.
target_link_options(gemmery_amdgpu PRIVATE LINKER:--exclude-libs,ALL LINKER:--gc-sections
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/hidden_symbols.map)

# The emulator's loops over lanes are marked for vectorising, and it ignores the host's floating-point exceptions.
file(GLOB emulator_sources CONFIGURE_DEPENDS emulate/*.cpp)
set_source_files_properties(${emulator_sources} PROPERTIES COMPILE_OPTIONS "-fopenmp-simd;-fno-math-errno;-fno-trapping-math")
