pkg_check_modules(isal REQUIRED IMPORTED_TARGET libisal)
target_link_libraries(skerry PRIVATE PkgConfig::isal)

# Without fused multiply-adds, every instruction set and the firmware train to the same bits.
set_source_files_properties(src/genome/kernels/genome.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
