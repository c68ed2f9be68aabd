# One library under the names of all that it stands in for. It lacks cuDNN's functions, so under that
# name it only keeps the real one away.
set(folder ${PROJECT_BINARY_DIR}/cuda_shim)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(cuda_shim MODULE ${sources})
if(NCCL_INCLUDE_DIR AND MPI_FOUND)
  target_include_directories(cuda_shim SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
  target_link_libraries(cuda_shim PRIVATE MPI::MPI_CXX)
else()
  set_source_files_properties(nccl.cpp PROPERTIES HEADER_FILE_ONLY ON)
endif()
set_target_properties(cuda_shim PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder})
target_include_directories(cuda_shim SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(cuda_shim PRIVATE fmt::fmt ${CMAKE_DL_LIBS})

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS language.cuh hooks.h)
file(SHA1 ${CMAKE_CURRENT_SOURCE_DIR}/language.cuh language)
file(SHA1 ${CMAKE_CURRENT_SOURCE_DIR}/hooks.h hooks)
target_compile_definitions(cuda_shim PRIVATE
  SHIM_REAL_NVRTC="${CUDA_nvrtc_LIBRARY}" SHIM_COMPILER="${CMAKE_CXX_COMPILER}"
  SHIM_SOURCES="${CMAKE_CURRENT_SOURCE_DIR}" SHIM_CACHE="${folder}/host"
  SHIM_LANGUAGE_HASH="${language}${hooks}")

file(MAKE_DIRECTORY ${folder})
set(major ${CUDAToolkit_VERSION_MAJOR})
foreach(name cuda.so.1 nvrtc.so.${major} cublasLt.so.${major} nccl.so.2 cudnn.so.9)
  file(CREATE_LINK libcuda_shim.so ${folder}/lib${name} SYMBOLIC)
endforeach()
