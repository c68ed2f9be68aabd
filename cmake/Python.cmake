# The compiled part of the Python package: its module, and beside it the library and the program.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_core NB_SUPPRESS_WARNINGS python/core.cpp)
set_target_properties(nanobind-static PROPERTIES UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF)
target_compile_options(nanobind-static PRIVATE -w)
target_link_libraries(_core PRIVATE headway_library)

if(SKBUILD)
  set_target_properties(_core PROPERTIES INSTALL_RPATH $ORIGIN)
  set_target_properties(_core headway headway_library PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS _core headway headway_library DESTINATION headway COMPONENT python)
else()
  # For the tests: a package that can be imported from the build's folder `python`.
  set(package ${PROJECT_BINARY_DIR}/python/headway)
  set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
  file(MAKE_DIRECTORY ${package})
  file(GLOB files CONFIGURE_DEPENDS python/headway/*.py)
  foreach(file IN LISTS files ITEMS ${PROJECT_BINARY_DIR}/headway)
    get_filename_component(name ${file} NAME)
    file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
  endforeach()
endif()
