find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB bindings CONFIGURE_DEPENDS *.cpp)
nanobind_add_module(_core NB_SUPPRESS_WARNINGS ${bindings})
target_link_libraries(_core PRIVATE skerry skerry_internal)

if(SKBUILD)
  install(TARGETS _core DESTINATION skerry)
else()
  # Makes this folder of the build tree importable, for the tests and benchmarks.
  set(package ${CMAKE_CURRENT_BINARY_DIR}/skerry)
  set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
  file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/skerry skerry/*.py)
  file(MAKE_DIRECTORY ${package}/radio)
  foreach(module ${modules})
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/skerry/${module} ${package}/${module} SYMBOLIC)
  endforeach()
endif()
