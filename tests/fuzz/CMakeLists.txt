# Without the sanitizers these are never built, but the linter still needs their commands.
add_library(fuzz_coverage OBJECT EXCLUDE_FROM_ALL coverage.cpp)
target_compile_options(fuzz_coverage PRIVATE -O2 -fno-sanitize=all)
add_executable(headway_fuzz EXCLUDE_FROM_ALL targets.cpp)
target_link_libraries(headway_fuzz PRIVATE headway_formats headway_serve ${json})
if(NOT HEADWAY_SANITIZE)
  return()
endif()

foreach(layer arch tokenize metrics data model formats tasks serve)
  target_compile_options(headway_${layer} PRIVATE -fsanitize-coverage=trace-pc,trace-cmp)
endforeach()
foreach(program headway headway_library headway_tests headway_fuzz)
  target_sources(${program} PRIVATE $<TARGET_OBJECTS:fuzz_coverage>)
  target_link_options(${program} PRIVATE LINKER:--wrap=__sanitizer_cov_trace_pc)
endforeach()

file(GLOB llvm_folders /usr/lib/llvm-*/lib)
find_library(LIBFUZZER libFuzzer.a HINTS ${llvm_folders})
if(LIBFUZZER)
  target_link_libraries(headway_fuzz PRIVATE ${LIBFUZZER})
endif()
# So that the sanitizer can tell libFuzzer which strings were compared.
target_link_options(headway_fuzz PRIVATE LINKER:--export-dynamic-symbol=__sanitizer_*)
