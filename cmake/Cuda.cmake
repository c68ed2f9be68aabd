# Adds src/backend/cuda to the back ends if the toolkit is found. Only its headers are used: the
# kernels are compiled at run time, and the libraries opened then.
set(folder ${PROJECT_SOURCE_DIR}/src/backend/cuda)
if(HEADWAY_CUDA)
  find_package(CUDAToolkit 12)
endif()
if(NOT CUDAToolkit_FOUND)
  target_sources(headway_backend PRIVATE ${folder}/absent.cpp)
  return()
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
list(REMOVE_ITEM sources ${folder}/absent.cpp)
add_library(headway_cuda OBJECT ${sources})
headway_embed(${PROJECT_BINARY_DIR}/generated/kernels.inc ${folder}/kernels/*)
target_include_directories(headway_cuda PRIVATE
  ${PROJECT_BINARY_DIR}/layers/backend ${PROJECT_BINARY_DIR}/generated)
target_include_directories(headway_cuda SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(headway_cuda PRIVATE headway_compile headway_cluster)
target_sources(headway_backend PRIVATE $<TARGET_OBJECTS:headway_cuda>)
target_link_libraries(headway_backend PRIVATE ${CMAKE_DL_LIBS})

set(extras "")
find_path(CUDNN_INCLUDE_DIR cudnn.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
find_path(CUDNN_FRONTEND_INCLUDE_DIR cudnn_frontend.h HINTS ${PROJECT_SOURCE_DIR}/build/cudnn-frontend/include)
if(HEADWAY_CUDNN AND CUDNN_INCLUDE_DIR AND CUDNN_FRONTEND_INCLUDE_DIR)
  target_include_directories(headway_cuda SYSTEM PRIVATE ${CUDNN_INCLUDE_DIR} ${CUDNN_FRONTEND_INCLUDE_DIR})
  set_source_files_properties(${folder}/driver/cudnn.cpp PROPERTIES
    COMPILE_DEFINITIONS HEADWAY_CUDNN COMPILE_OPTIONS -O0 SKIP_UNITY_BUILD_INCLUSION ON)
  string(APPEND extras " + cuDNN")
endif()
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(NCCL_INCLUDE_DIR AND MPI_FOUND)
  target_include_directories(headway_cuda SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
  target_compile_definitions(headway_cuda PRIVATE HEADWAY_NCCL)
  string(APPEND extras " + NCCL")
endif()
target_compile_definitions(headway_cuda PRIVATE
  HEADWAY_CUDA_LIBRARIES="${CUDAToolkit_LIBRARY_DIR}" HEADWAY_CUDA_EXTRAS="${extras}")
