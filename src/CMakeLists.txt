# Planners are plain arithmetic, kept apart so that tests can check them on a machine without a GPU.
file(GLOB planners CONFIGURE_DEPENDS cuda/*_plan.cpp)
add_library(tensor_planners OBJECT
  core/fail.cpp core/file.cpp core/index_calls.cpp core/loop.cpp core/shape.cpp cpu/page_cache.cpp cuda/block_pool.cpp
  ${planners})
tensor_library_options(tensor_planners)

file(GLOB sources CONFIGURE_DEPENDS core/*.cpp ops/*.cpp io/*.cpp cpu/*.cpp)
list(FILTER sources EXCLUDE REGEX "/(core/(fail|file|index_calls|loop|shape)|cpu/page_cache)\\.cpp$")
add_library(tensor ${TENSOR_LIBRARY_TYPE} ${sources} $<TARGET_OBJECTS:tensor_planners>)
add_library(tensor::tensor ALIAS tensor)
tensor_library_options(tensor)
target_include_directories(tensor INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
tensor_public_library(tensor tensor)
# Parsing this is half the time of a usual source. A compiler cache saves more, and would pass over those that used it.
if(NOT CMAKE_CXX_COMPILER_LAUNCHER)
  target_precompile_headers(tensor PRIVATE $<$<COMPILE_LANGUAGE:CXX>:${CMAKE_CURRENT_SOURCE_DIR}/core/tensor_impl.h>)
endif()
tensor_link_dependency(tensor tensor_openmp ${OpenMP_CXX_FLAGS})
tensor_link_dependency(tensor Threads::Threads -pthread)
tensor_link_dependency(tensor LAPACK::LAPACK ${LAPACK_LIBRARIES})
tensor_link_dependency(tensor BLAS::BLAS ${BLAS_LIBRARIES})
tensor_link_dependency(tensor tensor_sleef ${TENSOR_SLEEF_LIBRARY})
tensor_link_dependency(tensor ${TENSOR_VQSORT} ${TENSOR_VQSORT_LIBRARIES})
tensor_link_dependency(tensor tensor_zip ${TENSOR_ZIP_LIBRARY})
tensor_link_dependency(tensor nlohmann_json::nlohmann_json)
tensor_link_dependency(tensor tensor_dlpack)

# Always optimised and fully inlined, so that no shared inline function is left compiled for a wider instruction set
# than its other callers may have. The test `simd_objects_share_no_code` checks that.
function(tensor_add_instruction_set name)
  add_library(tensor_${name} OBJECT
    cpu/simd/convert.cpp cpu/simd/copy_bytes.cpp cpu/simd/copy_rows.cpp cpu/simd/indexed_sums.cpp cpu/simd/keys.cpp
    cpu/simd/linalg.cpp cpu/simd/map.cpp cpu/simd/normalise.cpp cpu/simd/product.cpp cpu/simd/random.cpp
    cpu/simd/reduce.cpp cpu/simd/short_sort.cpp cpu/simd/shuffle.cpp cpu/simd/sift.cpp cpu/simd/transpose.cpp)
  tensor_library_options(tensor_${name})
  target_compile_definitions(tensor_${name} PRIVATE TENSOR_INSTRUCTION_SET=${name})
  target_compile_options(tensor_${name} PRIVATE -O3 -fopenmp-simd -Wno-psabi ${ARGN})
  target_link_libraries(tensor_${name} PRIVATE tensor_sleef)
  target_sources(tensor PRIVATE $<TARGET_OBJECTS:tensor_${name}>)
endfunction()

# GCC's partial redundancy elimination turns a reducer's selects into branches, which it then cannot vectorise.
set_source_files_properties(cpu/simd/indexed_sums.cpp cpu/simd/reduce.cpp
  PROPERTIES COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-fno-tree-pre>)
# These loops are a few instructions each, and a quarter slower where one straddles a cache line.
set_source_files_properties(cpu/copy_block.cpp cpu/simd/convert.cpp PROPERTIES COMPILE_OPTIONS -falign-loops=32)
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
  get_target_property(runtime CUDA::cudart_static LOCATION)
  tensor_link_dependency(tensor CUDA::cudart_static ${runtime} -ldl -lrt)
  # In a static library, CUB's templates would otherwise merge with those of a program that has another version.
  set_source_files_properties(cuda/radix_sort.cu PROPERTIES COMPILE_DEFINITIONS THRUST_CUB_WRAPPED_NAMESPACE=tensor_cccl)
  target_compile_options(tensor PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--compress-mode=size>)
else()
  target_sources(tensor PRIVATE cuda/absent.cpp)
endif()

if(TENSOR_DISTRIBUTED)
  add_subdirectory(distributed)
endif()
