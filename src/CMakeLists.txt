# Planners are plain arithmetic, kept apart so that tests can check them on a machine without a GPU.
file(GLOB planners CONFIGURE_DEPENDS cuda/*_plan.cpp)
add_library(tensor_planners OBJECT
  core/fail.cpp core/file.cpp core/index_calls.cpp core/loop.cpp core/shape.cpp cuda/block_pool.cpp ${planners})
tensor_library_options(tensor_planners)

file(GLOB sources CONFIGURE_DEPENDS core/*.cpp ops/*.cpp io/*.cpp cpu/*.cpp)
list(FILTER sources EXCLUDE REGEX "/core/(fail|file|index_calls|loop|shape)\\.cpp$")
add_library(tensor SHARED ${sources} $<TARGET_OBJECTS:tensor_planners>)
add_library(tensor::tensor ALIAS tensor)
tensor_library_options(tensor)
target_include_directories(tensor INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(tensor PRIVATE tensor_openmp Threads::Threads LAPACK::LAPACK BLAS::BLAS tensor_sleef ${TENSOR_VQSORT})
target_link_options(tensor PRIVATE
  LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map LINKER:-Bsymbolic-functions)
set_target_properties(tensor PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

# The installed library finds BLAS, SLEEF and Highway where this build did, which may be inside the source tree.
foreach(library IN LISTS BLAS_LIBRARIES LAPACK_LIBRARIES TENSOR_SLEEF_LIBRARY TENSOR_VQSORT_LIBRARY)
  cmake_path(GET library PARENT_PATH folder)
  if(IS_ABSOLUTE "${folder}" AND NOT folder IN_LIST CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES)
    set_property(TARGET tensor APPEND PROPERTY INSTALL_RPATH ${folder})
  endif()
endforeach()

# Always optimised and fully inlined, so that no shared inline function is left compiled for a wider instruction set
# than its other callers may have. The test `simd_objects_share_no_code` checks that.
function(tensor_add_instruction_set name)
  add_library(tensor_${name} OBJECT
    cpu/simd/convert.cpp cpu/simd/linalg.cpp cpu/simd/map.cpp cpu/simd/normalise.cpp cpu/simd/random.cpp
    cpu/simd/reduce.cpp)
  tensor_library_options(tensor_${name})
  target_compile_definitions(tensor_${name} PRIVATE TENSOR_INSTRUCTION_SET=${name})
  target_compile_options(tensor_${name} PRIVATE -O3 -fopenmp-simd -Wno-psabi ${ARGN})
  target_link_libraries(tensor_${name} PRIVATE tensor_sleef)
  target_sources(tensor PRIVATE $<TARGET_OBJECTS:tensor_${name}>)
endfunction()

tensor_add_instruction_set(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 -mavx2 -mfma -mf16c)
  tensor_add_instruction_set(avx2 ${avx2})
  tensor_add_instruction_set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mprefer-vector-width=512)
endif()

if(TENSOR_CUDA)
  # What turns a fused program into code needs no GPU either.
  file(GLOB_RECURSE headers CONFIGURE_DEPENDS ../kernels/*.h ../kernels/*.cuh ../include/*.h)
  set(embed ${PROJECT_SOURCE_DIR}/cmake/EmbedHeaders.cmake)
  add_custom_command(OUTPUT embedded_headers.cpp DEPENDS ${embed} ${headers} VERBATIM
    COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DOUTPUT=embedded_headers.cpp -P ${embed})
  set(compiler compiled_code disk_cache fuse_source nvrtc shared_library)
  list(JOIN compiler "|" compiler_pattern)
  list(TRANSFORM compiler REPLACE ".+" "cuda/\\0.cpp")
  add_library(tensor_compiler OBJECT ${compiler} embedded_headers.cpp)
  tensor_library_options(tensor_compiler)
  target_link_libraries(tensor_compiler PRIVATE CUDA::toolkit)
  target_compile_definitions(tensor_compiler PRIVATE TENSOR_CUDA_LIBRARY_DIR="${CUDAToolkit_LIBRARY_DIR}")

  file(GLOB sources CONFIGURE_DEPENDS cuda/*.cpp cuda/*.cu cuda/instances/*.cu)
  list(FILTER sources EXCLUDE REGEX "/(absent|block_pool|[a-z_]+_plan|${compiler_pattern})\\.cpp$")
  target_sources(tensor PRIVATE ${sources} $<TARGET_OBJECTS:tensor_compiler>)
  # The static runtime finds the driver when it is first called, so the library loads on a machine without one.
  target_link_libraries(tensor PRIVATE CUDA::cudart_static ${CMAKE_DL_LIBS})
  target_compile_options(tensor PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--compress-mode=size>)
else()
  target_sources(tensor PRIVATE cuda/absent.cpp)
endif()
