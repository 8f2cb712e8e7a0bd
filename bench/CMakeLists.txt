pkg_check_modules(fftw REQUIRED IMPORTED_TARGET fftw3f)

add_executable(paper_baseline paper_baseline.cpp)
target_link_libraries(paper_baseline PRIVATE skerry skerry_internal PkgConfig::fftw)
target_compile_options(paper_baseline PRIVATE -O3 -march=native)

add_executable(ring_baseline ring_baseline.cpp)
target_link_libraries(ring_baseline PRIVATE skerry skerry_internal)
target_compile_options(ring_baseline PRIVATE -O3 -march=native -fno-tree-vectorize)

add_executable(transform_pair transform_pair.cpp)
target_link_libraries(transform_pair PRIVATE skerry skerry_internal PkgConfig::fftw)

add_executable(jacobi_step jacobi_step.cpp)
target_link_libraries(jacobi_step PRIVATE skerry skerry_internal)
target_compile_options(jacobi_step PRIVATE -O3 -march=native)

# Each program in gpu/ times one kind of kernel, for the script of the same name.
file(GLOB gpu_timers CONFIGURE_DEPENDS gpu/*.cpp)
set(timers)
foreach(source ${gpu_timers})
  cmake_path(GET source STEM name)
  add_executable(time_${name} ${source})
  target_link_libraries(time_${name} PRIVATE skerry skerry_internal)
  list(APPEND timers time_${name})
endforeach()

if(TARGET skerry_cuda AND SKERRY_TESTS)
  set(kit_targets skerry skerry_cuda skerry_fits skerry_program skerry_tests ${timers})
  list(TRANSFORM kit_targets REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE kit_files)
  add_custom_target(gpu_kit
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/gpu/pack ${PROJECT_BINARY_DIR}/gpu-kit ${kit_files})
  add_dependencies(gpu_kit ${kit_targets})
endif()
