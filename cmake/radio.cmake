find_library(casa_base casa_casa REQUIRED)
find_library(casa_tables casa_tables REQUIRED)

add_library(skerry_tables MODULE src/modules/tables.cpp src/modules/new_set.cpp)
target_link_libraries(skerry_tables PRIVATE ${casa_tables} ${casa_base})
# casacore 3.5 does not compile as C++20.
set_target_properties(skerry_tables PROPERTIES CXX_STANDARD 17)

pkg_check_modules(hdf5 REQUIRED IMPORTED_TARGET hdf5)
add_library(skerry_h5parm MODULE src/modules/h5parm.cpp)
target_link_libraries(skerry_h5parm PRIVATE skerry PkgConfig::hdf5)

foreach(module skerry_tables skerry_h5parm)
  target_include_directories(${module} PRIVATE include)
  target_link_libraries(${module} PRIVATE skerry_internal)
  list(APPEND modules ${module})
endforeach()
