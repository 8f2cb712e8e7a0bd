cmake_minimum_required(VERSION 3.25)
project(skerry VERSION 0.1.0 LANGUAGES CXX)

option(SKERRY_PYTHON "Build the Python extension" OFF)
option(SKERRY_PLOTS "Build the plotting module, which needs MathGL" ON)
option(SKERRY_MPI "Build the MPI module, if MPI is found" ON)
option(SKERRY_CUDA "Build the CUDA module, if nvcc is found" ON)
option(SKERRY_TESTS "Build the C++ tests" OFF)
option(SKERRY_BENCHMARKS "Build the benchmarks' peers, which need FFTW" OFF)
option(SKERRY_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

include(GNUInstallDirs)
set(CMAKE_INSTALL_RPATH "$ORIGIN" "$ORIGIN/../${CMAKE_INSTALL_LIBDIR}")

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
pkg_check_modules(highway REQUIRED IMPORTED_TARGET libhwy)
pkg_check_modules(fits REQUIRED IMPORTED_TARGET cfitsio wcslib)

# What every target of ours compiles with.
add_library(skerry_internal INTERFACE)
target_include_directories(skerry_internal INTERFACE src)
target_link_libraries(skerry_internal INTERFACE fmt::fmt nlohmann_json::nlohmann_json)
target_compile_options(skerry_internal INTERFACE
  -Wall -Wextra -Wpedantic -Wshadow $<$<BOOL:${SKERRY_WERROR}>:-Werror>)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER sources EXCLUDE REGEX "/src/(cuda|io/fits|modules|plot)/[^/]*$")
add_library(skerry SHARED ${sources})
add_library(skerry::skerry ALIAS skerry)
target_compile_features(skerry PUBLIC cxx_std_20)
target_include_directories(skerry PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(skerry PRIVATE
  skerry_internal PkgConfig::highway Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(skerry PRIVATE
  SKERRY_VERSION="${PROJECT_VERSION}" "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SVE|HWY_SVE2)")
# Neither flag changes a result. They let plain loops with sqrt or a choice be vectorised.
target_compile_options(skerry PRIVATE -fno-math-errno -fno-trapping-math -fno-semantic-interposition)

find_package(CLI11 REQUIRED)
file(GLOB program_sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(skerry_program ${program_sources})
set_target_properties(skerry_program PROPERTIES OUTPUT_NAME skerry)
target_link_libraries(skerry_program PRIVATE skerry skerry_internal CLI11::CLI11)
# It only parses arguments, and CLI11 takes twice as long to compile at -O3.
target_compile_options(skerry_program PRIVATE $<$<CONFIG:Release>:-O1>)

file(GLOB fits_sources CONFIGURE_DEPENDS src/io/fits/*.cpp)
add_library(skerry_fits MODULE ${fits_sources})
target_link_libraries(skerry_fits PRIVATE skerry skerry_internal PkgConfig::fits)
set(modules skerry_fits)

include(cmake/cuda.cmake)
include(cmake/genome.cmake)
include(cmake/mpi.cmake)
include(cmake/radio.cmake)

if(SKERRY_PLOTS)
  find_package(PNG REQUIRED)
  find_library(mathgl mgl REQUIRED)
  add_library(skerry_plot MODULE src/plot/plot.cpp)
  target_link_libraries(skerry_plot PRIVATE skerry_internal PNG::PNG ${mathgl})
  list(APPEND modules skerry_plot)
endif()

# These lie side by side in the build tree too, and CMake would pad their paths with empty entries.
set_target_properties(skerry skerry_program ${modules} PROPERTIES BUILD_WITH_INSTALL_RPATH ON)

if(SKBUILD)
  install(TARGETS skerry skerry_program ${modules} DESTINATION skerry)
else()
  install(TARGETS skerry EXPORT skerry)
  install(TARGETS skerry_program ${modules} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
  install(DIRECTORY include/ TYPE INCLUDE)
  install(EXPORT skerry NAMESPACE skerry:: FILE skerry-config.cmake
    DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/skerry)
endif()

if(SKERRY_PYTHON)
  add_subdirectory(python)
endif()
if(SKERRY_BENCHMARKS)
  add_subdirectory(bench)
endif()
if(SKERRY_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
  add_subdirectory(examples)
endif()
