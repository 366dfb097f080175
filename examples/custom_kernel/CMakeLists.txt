# Also a project of its own, to copy: it builds against an installed tensor.
cmake_minimum_required(VERSION 3.25)
project(custom_kernel LANGUAGES CXX CUDA)

if(NOT TARGET tensor::tensor)
  find_package(tensor REQUIRED)
endif()

add_executable(custom_kernel custom_kernel.cu)
set_target_properties(custom_kernel PROPERTIES CUDA_STANDARD 20)
target_link_libraries(custom_kernel PRIVATE tensor::tensor)
