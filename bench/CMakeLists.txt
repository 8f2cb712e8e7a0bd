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
