# Also a project of its own, to copy: it builds against an installed tensor.
cmake_minimum_required(VERSION 3.25)
project(classify LANGUAGES CXX)

if(NOT TARGET tensor::tensor)
  find_package(tensor REQUIRED)
endif()

add_executable(classify classify.cpp)
target_link_libraries(classify PRIVATE tensor::tensor)
