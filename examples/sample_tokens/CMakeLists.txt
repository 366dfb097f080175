# Also a project of its own, to copy: it builds against an installed tensor.
cmake_minimum_required(VERSION 3.25)
project(sample_tokens LANGUAGES CXX)

if(NOT TARGET tensor::tensor)
  find_package(tensor REQUIRED)
endif()

add_executable(sample_tokens sample_tokens.cpp)
target_link_libraries(sample_tokens PRIVATE tensor::tensor)
