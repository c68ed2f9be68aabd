# What `cmake --install` puts in place, and the Debian package that CPack makes of it.
include(GNUInstallDirs)

set(completions ${PROJECT_BINARY_DIR}/completions)
file(MAKE_DIRECTORY ${completions})
install(CODE "
  foreach(shell bash fish)
    execute_process(COMMAND \"$<TARGET_FILE:headway>\" completion \${shell}
      OUTPUT_FILE \"${completions}/headway.\${shell}\" COMMAND_ERROR_IS_FATAL ANY)
  endforeach()")

# Libraries outside the system's folders, as in a conda environment, must still be found.
set_target_properties(headway headway_library PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
set_target_properties(headway_library PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
install(TARGETS headway)
install(TARGETS headway_library EXPORT headway)
install(DIRECTORY include/headway TYPE INCLUDE)

# For find_package(headway). A later version always serves in place of an earlier one.
include(CMakePackageConfigHelpers)
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/headway)
install(EXPORT headway NAMESPACE headway:: FILE headway-config.cmake DESTINATION ${package})
write_basic_package_version_file(headway-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/headway-config-version.cmake DESTINATION ${package})

install(FILES ${completions}/headway.bash RENAME headway
  DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES ${completions}/headway.fish
  DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
set(manual ${CMAKE_INSTALL_DATADIR}/doc/headway)
install(FILES README.md LICENSE DESTINATION ${manual})
install(DIRECTORY docs presets prompts DESTINATION ${manual})

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME headway)
set(CPACK_PACKAGE_CONTACT "The Headway authors")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Find, train and run small Transformers on your own text")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)  # which also has it run ldconfig
include(CPack)
