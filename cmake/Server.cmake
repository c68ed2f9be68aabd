# Gives src/serve its HTTP library and its page, or leaves out the files that need them.
if(NOT HEADWAY_SERVER)
  set_source_files_properties(src/serve/http.cpp src/serve/server.cpp PROPERTIES HEADER_FILE_ONLY ON)
  return()
endif()

find_package(httplib CONFIG QUIET)
if(NOT httplib_FOUND)  # as on Debian, which describes it only for pkg-config
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(cpp_httplib REQUIRED IMPORTED_TARGET cpp-httplib>=0.11)
  add_library(httplib::httplib ALIAS PkgConfig::cpp_httplib)
endif()
target_link_libraries(headway_serve PRIVATE httplib::httplib)
target_compile_definitions(headway_serve PUBLIC HEADWAY_SERVER)
headway_embed(${PROJECT_BINARY_DIR}/generated/page.inc ${PROJECT_SOURCE_DIR}/src/serve/page/*)
target_include_directories(headway_serve PRIVATE ${PROJECT_BINARY_DIR}/generated)
