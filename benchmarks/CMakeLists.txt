tensor_dependency(benchmark 1.7 google/benchmark v1.9.4)

function(tensor_add_benchmark name library)
  add_executable(${name}
    cases.cpp fused_cases.cpp index_cases.cpp linalg_cases.cpp matrix_cases.cpp random_cases.cpp sort_cases.cpp
    sweep_cases.cpp)
  tensor_compile_options(${name})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PRIVATE ${library})
  tensor_link_package(${name} benchmark::benchmark)
endfunction()

tensor_add_benchmark(tensor_bench tensor::tensor)
add_executable(first_fused_call first_fused_call.cpp)
tensor_compile_options(first_fused_call)
target_link_libraries(first_fused_call PRIVATE tensor::tensor)
if(TARGET tensor_libtorch)
  tensor_add_benchmark(libtorch_bench tensor_libtorch)
  target_compile_definitions(libtorch_bench PRIVATE WITH_LIBTORCH)
endif()
