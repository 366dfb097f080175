if(NOT TARGET tensor_libtorch)
  message(FATAL_ERROR "TENSOR_CONFORMANCE needs TENSOR_LIBTORCH_ROOT")
endif()

tensor_add_test_program(tensor_conformance conformance_test.cpp)
target_link_libraries(tensor_conformance PRIVATE tensor_libtorch)
add_test(NAME conformance COMMAND tensor_conformance)
