# Each dependency is an installed package if there is one, and otherwise a pinned release built along with ours.
include(FetchContent)

macro(tensor_dependency name minimum repository tag)
  find_package(${name} ${minimum} CONFIG QUIET)
  if(NOT ${name}_FOUND)
    message(STATUS "${name} ${minimum} is not installed; fetching ${tag} from github.com/${repository}")
    FetchContent_Declare(${name} GIT_REPOSITORY https://github.com/${repository} GIT_TAG ${tag} GIT_SHALLOW ON SYSTEM)
    block()
      set(BUILD_SHARED_LIBS OFF)
      set(CMAKE_POSITION_INDEPENDENT_CODE ON)
      set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
      set(BENCHMARK_ENABLE_TESTING OFF)
      set(BENCHMARK_ENABLE_INSTALL OFF)
      set(FMT_INSTALL OFF)
      FetchContent_MakeAvailable(${name})
    endblock()
  endif()
endmacro()

find_package(Threads REQUIRED)
find_package(BLAS REQUIRED)

# Linked by flag and not by path: a BLAS may bring a newer libgomp, and either serves.
find_package(OpenMP REQUIRED COMPONENTS CXX)
add_library(tensor_openmp INTERFACE IMPORTED)
target_compile_options(tensor_openmp INTERFACE $<$<COMPILE_LANGUAGE:CXX>:${OpenMP_CXX_FLAGS}>)
target_link_options(tensor_openmp INTERFACE ${OpenMP_CXX_FLAGS})

# Distributions package SLEEF without its CMake files.
find_library(TENSOR_SLEEF_LIBRARY sleef)
find_path(TENSOR_SLEEF_INCLUDE_DIR sleef.h)
add_library(tensor_sleef INTERFACE IMPORTED)
if(TENSOR_SLEEF_LIBRARY AND TENSOR_SLEEF_INCLUDE_DIR)
  target_include_directories(tensor_sleef INTERFACE ${TENSOR_SLEEF_INCLUDE_DIR})
  target_link_libraries(tensor_sleef INTERFACE ${TENSOR_SLEEF_LIBRARY})
else()
  enable_language(C)
  set(SLEEF_BUILD_TESTS OFF CACHE BOOL "")
  set(SLEEF_ENABLE_TLFLOAT OFF CACHE BOOL "")
  tensor_dependency(sleef 3.5 shibatch/sleef 3.9.0)
  FetchContent_GetProperties(sleef)
  file(MAKE_DIRECTORY ${sleef_BINARY_DIR}/include)
  target_include_directories(tensor_sleef INTERFACE ${sleef_BINARY_DIR}/include)
  target_link_libraries(tensor_sleef INTERFACE sleef)
  add_dependencies(tensor_sleef sleef)
endif()

# libtorch's own CMake package needs a matching CUDA set-up, and only its headers and libraries are wanted here.
set(TENSOR_LIBTORCH_ROOT "" CACHE PATH "A folder with libtorch's include and lib, for conformance and benchmarks")
if(TENSOR_LIBTORCH_ROOT)
  add_library(tensor_libtorch INTERFACE IMPORTED)
  file(GLOB libraries
       ${TENSOR_LIBTORCH_ROOT}/lib/libtorch_cpu.so ${TENSOR_LIBTORCH_ROOT}/lib/libtorch_cuda.so
       ${TENSOR_LIBTORCH_ROOT}/lib/libc10.so)
  if(NOT libraries)
    message(FATAL_ERROR "There is no lib/libtorch_cpu.so in TENSOR_LIBTORCH_ROOT (${TENSOR_LIBTORCH_ROOT})")
  endif()
  target_include_directories(tensor_libtorch INTERFACE ${TENSOR_LIBTORCH_ROOT}/include)
  # Nothing names a symbol of libtorch_cuda.so: it registers its kernels when it is loaded.
  target_link_libraries(tensor_libtorch INTERFACE -Wl,--push-state,--no-as-needed ${libraries} -Wl,--pop-state)
  target_link_directories(tensor_libtorch INTERFACE ${TENSOR_LIBTORCH_ROOT}/lib)
endif()

# A conda package may need the newer libstdc++ that lies beside it.
function(tensor_link_package target library)
  target_link_libraries(${target} PUBLIC ${library})
  get_target_property(imported ${library} IMPORTED)
  if(imported)
    get_target_property(location ${library} LOCATION)
    cmake_path(GET location PARENT_PATH folder)
    target_link_directories(${target} PUBLIC ${folder})
  endif()
endfunction()
