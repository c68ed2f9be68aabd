find_package(benchmark REQUIRED)
find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

file(GLOB sources CONFIGURE_DEPENDS */*_test.cpp helpers/*.cpp)
add_library(test_code OBJECT ${sources})
target_include_directories(test_code PRIVATE .)
set_target_properties(test_code PROPERTIES UNITY_BUILD_BATCH_SIZE 16)  # so that two cores share it
target_link_libraries(test_code PUBLIC
  headway_app GTest::gmock_main rapidcheck ${json}
  Found::sentencepiece_train Found::sentencepiece Found::zstd SQLite3::SQLite3 ZLIB::ZLIB)
target_compile_definitions(test_code PRIVATE
  HEADWAY_PROGRAM="$<TARGET_FILE:headway>" HEADWAY_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# The tests spend their time in the library, so optimising them would only slow the build. Of two
# copies of a template the linker keeps the first, so the library's optimised ones go first.
target_compile_options(test_code PRIVATE -O0 -fno-sanitize=undefined)
add_executable(headway_tests $<TARGET_OBJECTS:headway_arch> $<TARGET_OBJECTS:headway_graph>
  $<TARGET_OBJECTS:headway_compile> $<TARGET_OBJECTS:headway_search>)
target_link_libraries(headway_tests PRIVATE test_code)
add_dependencies(headway_tests headway)

# These run the CUDA back end through the shim, which is no place for the sanitizers' own stacks.
if(TARGET headway_cuda AND NOT HEADWAY_SANITIZE)
  add_subdirectory(cuda_shim)
  add_dependencies(headway_tests cuda_shim)
  target_include_directories(test_code SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_compile_definitions(test_code PRIVATE
    HEADWAY_HAS_SHIM HEADWAY_SHIM="${PROJECT_BINARY_DIR}/cuda_shim")
endif()
gtest_discover_tests(headway_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES)

add_executable(parity_dump EXCLUDE_FROM_ALL parity/dump.cpp parity/imported.cpp)
target_link_libraries(parity_dump PRIVATE headway_train ${json})

add_executable(product_benchmark EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/bench/product_benchmark.cpp)
target_link_libraries(product_benchmark PRIVATE headway_backend benchmark::benchmark_main)
find_library(ONEDNN_LIBRARY dnnl)
find_path(ONEDNN_INCLUDE_DIR dnnl.h)
if(ONEDNN_LIBRARY AND ONEDNN_INCLUDE_DIR)
  target_compile_definitions(product_benchmark PRIVATE HEADWAY_ONEDNN)
  target_include_directories(product_benchmark SYSTEM PRIVATE ${ONEDNN_INCLUDE_DIR})
  target_link_libraries(product_benchmark PRIVATE ${ONEDNN_LIBRARY} OpenMP::OpenMP_CXX)
endif()

add_subdirectory(fuzz)
