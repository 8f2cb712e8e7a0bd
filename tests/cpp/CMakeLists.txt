find_package(GTest REQUIRED)
file(GLOB tests CONFIGURE_DEPENDS *.cpp)
add_executable(skerry_tests ${tests})
target_link_libraries(skerry_tests PRIVATE skerry skerry_internal GTest::gtest_main)
add_test(NAME skerry_tests COMMAND skerry_tests)

# tests/fuzz/run builds the harness with clang. This target only shows it to the linter.
add_library(fuzz_harness OBJECT EXCLUDE_FROM_ALL ../fuzz/parsers.cpp)
target_link_libraries(fuzz_harness PRIVATE skerry skerry_internal)
