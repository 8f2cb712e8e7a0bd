# The kernels in src/cuda are C++ that nvcc compiles for the GPU. For the tests, the host's compiler
# builds the same files into a second module, which runs them as loops.
set(SKERRY_CUDA_ARCHITECTURES 80 90 CACHE STRING "The GPUs to compile for; later ones use the last")
file(GLOB gpu_sources CONFIGURE_DEPENDS src/cuda/*.cpp)

# CMake's own search does not recognise the toolkit that pip installs.
function(is_recent_nvcc result program)
  execute_process(COMMAND ${program} --version OUTPUT_VARIABLE text)
  if(NOT text MATCHES "release ([0-9]+)" OR CMAKE_MATCH_1 LESS 12)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()
find_program(SKERRY_NVCC nvcc PATHS /usr/local/cuda/bin VALIDATOR is_recent_nvcc)

if(SKERRY_CUDA AND SKERRY_NVCC)
  file(REAL_PATH ${SKERRY_NVCC} nvcc)
  cmake_path(GET nvcc PARENT_PATH tools)
  find_library(cuda_runtime cudart_static HINTS ${tools}/../lib64 ${tools}/../lib REQUIRED)
  set(flags -x cu -std=c++20 -O3 -DNDEBUG --extended-lambda --expt-relaxed-constexpr
    -ccbin ${CMAKE_CXX_COMPILER} -Xcompiler=-fPIC
    -I${PROJECT_SOURCE_DIR}/src -I${PROJECT_SOURCE_DIR}/include)
  if(SKERRY_WERROR)
    list(APPEND flags -Werror all-warnings)
  endif()
  foreach(architecture ${SKERRY_CUDA_ARCHITECTURES})
    list(APPEND flags -gencode arch=compute_${architecture},code=sm_${architecture})
  endforeach()
  list(GET SKERRY_CUDA_ARCHITECTURES -1 newest)
  list(APPEND flags -gencode arch=compute_${newest},code=compute_${newest})

  set(objects)
  foreach(source ${gpu_sources})
    cmake_path(GET source STEM name)
    set(object ${PROJECT_BINARY_DIR}/CMakeFiles/cuda_${name}.o)
    add_custom_command(OUTPUT ${object} DEPENDS ${source} DEPFILE ${object}.d
      COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${nvcc} ${flags}
        -MD -MF ${object}.d -c ${source} -o ${object}
      COMMENT "Building CUDA object ${name}.o")
    list(APPEND objects ${object})
  endforeach()
  # With the static runtime, it needs only the driver.
  add_library(skerry_cuda MODULE ${objects})
  set_target_properties(skerry_cuda PROPERTIES LINKER_LANGUAGE CXX)
  target_link_libraries(skerry_cuda PRIVATE skerry ${cuda_runtime} Threads::Threads ${CMAKE_DL_LIBS} rt)
  target_link_options(skerry_cuda PRIVATE -Wl,--no-undefined)
  list(APPEND modules skerry_cuda)
endif()

if(SKERRY_TESTS)
  add_library(skerry_cuda_on_host MODULE ${gpu_sources})
  target_link_libraries(skerry_cuda_on_host PRIVATE skerry skerry_internal)
  target_compile_options(skerry_cuda_on_host PRIVATE $<$<CONFIG:Release>:-O1> -Wno-unknown-pragmas)
endif()
