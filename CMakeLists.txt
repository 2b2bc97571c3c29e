cmake_minimum_required(VERSION 3.18)
project(partwhole LANGUAGES CXX)

option(PARTWHOLE_SANITIZE "Build for `make sanitize`" OFF)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)

# GCC's OpenMP runtime is the one that torch loads on Linux, so the two share a thread pool.
# Anywhere else a second runtime can crash the process, and the kernels start their own threads.
if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU"
   AND NOT PARTWHOLE_SANITIZE)
  find_package(OpenMP)
endif()

file(GLOB sources CONFIGURE_DEPENDS csrc/*.cpp)
set_source_files_properties(csrc/points.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=off)

# The same sources become one module per instruction set; Python imports the best that can run.
# Separate modules also keep the linker from mixing inline functions of different sets.
function(add_kernels level lanes)
  set(name _kernels_${level})
  nanobind_add_module(${name} NOMINSIZE ${sources})
  target_compile_features(${name} PRIVATE cxx_std_17)
  target_compile_definitions(${name} PRIVATE PARTWHOLE_MODULE=${name} PARTWHOLE_LANES=${lanes})
  target_compile_options(${name} PRIVATE
    -ffp-contract=fast -fno-math-errno -fno-strict-aliasing -Wno-psabi ${ARGN})
  target_link_libraries(${name} PRIVATE Threads::Threads)
  if(OpenMP_CXX_FOUND)
    target_link_libraries(${name} PRIVATE OpenMP::OpenMP_CXX)
  endif()
  if(PARTWHOLE_SANITIZE)
    target_compile_options(${name} PRIVATE -O1 -fsanitize=address)
    target_link_options(${name} PRIVATE -fsanitize=address)
  endif()
  install(TARGETS ${name} LIBRARY DESTINATION partwhole)
endfunction()

add_kernels(baseline 4)
if(PARTWHOLE_SANITIZE)
  # Wide vectors are emulated, so that any machine checks the indexing of every width.
  add_kernels(avx2 8)
  add_kernels(avx512 16)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_kernels(avx2 8 -mavx2 -mfma)
  add_kernels(avx512 16 -mavx512f -mavx512dq -mavx512vl -mavx512bw -mfma)
endif()
