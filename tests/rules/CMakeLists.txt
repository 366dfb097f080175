# Checks of the project itself: its binaries, its source and its manual.

if(TENSOR_CUDA)
  add_test(NAME toolkit_is_loaded_on_first_use COMMAND ${CMAKE_OBJDUMP} -p $<TARGET_FILE:tensor>)
  set_tests_properties(toolkit_is_loaded_on_first_use PROPERTIES FAIL_REGULAR_EXPRESSION "NEEDED +lib(cu|nv)")
endif()
if(TARGET tensor_avx2)
  add_test(NAME simd_objects_share_no_code
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/simd_objects $<TARGET_OBJECTS:tensor_avx2> $<TARGET_OBJECTS:tensor_avx512>
           COMMAND_EXPAND_LISTS)
endif()
if(TENSOR_SHARED)
  add_test(NAME only_our_api_is_exported COMMAND ${CMAKE_NM} --dynamic --defined-only $<TARGET_FILE:tensor>)
  set_tests_properties(only_our_api_is_exported PROPERTIES FAIL_REGULAR_EXPRESSION " [A-Za-z] ([^_]|_[^Z]|_Z[^NT]|_ZN[^6K])")
endif()

find_package(Python3 3.10 COMPONENTS Interpreter)
if(NOT Python3_FOUND)
  return()
endif()
function(tensor_add_rule name script)
  add_test(NAME ${name} COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${ARGN})
endfunction()

tensor_add_rule(layers_include_only_what_they_may layers.py)
tensor_add_rule(every_function_is_documented documented.py)
if(TENSOR_SHARED AND TENSOR_CUDA)
  tensor_add_rule(every_function_is_tested tested.py ${CMAKE_NM} $<TARGET_FILE:tensor> $<TARGET_FILE:tensor_tests>
    $<TARGET_FILE:tutorial>)
endif()

add_custom_command(OUTPUT tutorial.cpp DEPENDS tutorial.py ${PROJECT_SOURCE_DIR}/docs/tutorial.md VERBATIM
  COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/tutorial.py extract tutorial.cpp)
add_executable(tutorial tutorial.cpp)
tensor_compile_options(tutorial)
target_link_libraries(tutorial PRIVATE tensor::tensor)
tensor_add_rule(tutorial tutorial.py check $<TARGET_FILE:tutorial>)
set_tests_properties(tutorial PROPERTIES ENVIRONMENT "${TENSOR_TEST_ENVIRONMENT}")
