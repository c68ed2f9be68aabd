# headway_layer(folder USES layer... LINKS library... WITHOUT regex) builds src/folder as one
# library, named after the last part of its path. WITHOUT leaves out files that are built apart.
#
# A layer's include path holds only a link to its own folder, and those of the layers that it uses.
# So an include that points up the stack fails to compile.
function(headway_layer folder)
  get_filename_component(name ${folder} NAME)
  cmake_parse_arguments(layer "" "WITHOUT" "USES;LINKS" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${folder}/*.cpp)
  if(layer_WITHOUT)
    list(FILTER sources EXCLUDE REGEX "/src/${folder}/(${layer_WITHOUT})")
  endif()
  set(root ${PROJECT_BINARY_DIR}/layers/${name})
  get_filename_component(parent ${root}/${folder} DIRECTORY)
  file(MAKE_DIRECTORY ${parent})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/src/${folder} ${root}/${folder} SYMBOLIC)

  add_library(headway_${name} STATIC ${sources})
  target_include_directories(headway_${name} PUBLIC ${root})
  list(TRANSFORM layer_USES PREPEND headway_)
  target_link_libraries(headway_${name} PUBLIC ${layer_USES} PRIVATE ${layer_LINKS})
endfunction()

# Compiles src/backend/cpu/simd into the namespace `name`, for the Highway target `target`. Without
# a target, it is whatever the compiler may assume of every machine: NEON on 64-bit Arm.
function(headway_instruction_set name target)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/backend/cpu/simd/*.cpp)
  add_library(headway_${name} OBJECT ${sources})
  target_compile_definitions(headway_${name} PRIVATE HEADWAY_ISA=${name} HWY_COMPILE_ONLY_STATIC)
  if(target)
    target_compile_definitions(headway_${name} PRIVATE "HWY_BASELINE_TARGETS=(${target}|HWY_SCALAR)")
  endif()
  # Only the fused multiply-adds that the source asks for, so that a result never depends on which
  # copy of a loop computed it. Optimised in every build, or the sanitized tests would crawl.
  target_compile_options(headway_${name} PRIVATE -O2 -ffp-contract=off -fno-math-errno)
  target_include_directories(headway_${name} PRIVATE ${PROJECT_BINARY_DIR}/layers/backend)
  target_link_libraries(headway_${name} PRIVATE headway_compile Found::hwy OpenMP::OpenMP_CXX)
  target_sources(headway_backend PRIVATE $<TARGET_OBJECTS:headway_${name}>)
endfunction()

# Writes `output`, a list of {"name", "text"} pairs with one for each file that fits `pattern`.
function(headway_embed output pattern)
  file(GLOB files CONFIGURE_DEPENDS ${pattern})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  set(entries "")
  foreach(file IN LISTS files)
    get_filename_component(name ${file} NAME_WLE)
    file(READ ${file} text)
    string(APPEND entries "{\"${name}\", R\"file(${text})file\"},\n")
  endforeach()
  file(WRITE ${output}.new "${entries}")
  file(COPY_FILE ${output}.new ${output} ONLY_IF_DIFFERENT)
endfunction()

# Makes the target Found::name, for a library that has no CMake package on every system.
function(headway_find_library name header)
  find_path(${name}_INCLUDE_DIR ${header} REQUIRED)
  find_library(${name}_LIBRARY ${name} REQUIRED)
  add_library(Found::${name} UNKNOWN IMPORTED)
  set_target_properties(Found::${name} PROPERTIES
    IMPORTED_LOCATION ${${name}_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${${name}_INCLUDE_DIR})
endfunction()
