include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tensor)
install(TARGETS tensor EXPORT tensor-targets)
install(DIRECTORY include/tensor TYPE INCLUDE)
install(EXPORT tensor-targets NAMESPACE tensor:: FILE tensor-config.cmake DESTINATION ${package_folder})

# A program written against one release works with every later one.
write_basic_package_version_file(tensor-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/tensor-config-version.cmake DESTINATION ${package_folder})
