# Also a project of its own, to copy: it builds against an installed tensor.
cmake_minimum_required(VERSION 3.25)
project(kmeans LANGUAGES CXX)

if(NOT TARGET tensor::distributed)
  find_package(tensor REQUIRED COMPONENTS distributed)
endif()

add_executable(kmeans kmeans.cpp)
target_link_libraries(kmeans PRIVATE tensor::distributed)
