find_library(casa_base casa_casa REQUIRED)
find_library(casa_tables casa_tables REQUIRED)
find_library(casa_ms casa_ms REQUIRED)

# Only a new Measurement Set needs casa_ms, which takes much longer to load than casa_tables.
add_library(skerry_tables MODULE src/modules/tables.cpp)
target_link_libraries(skerry_tables PRIVATE ${casa_tables} ${casa_base})
add_library(skerry_new_set MODULE src/modules/new_set.cpp)
target_link_libraries(skerry_new_set PRIVATE ${casa_ms} ${casa_tables} ${casa_base})
# casacore 3.5 does not compile as C++20.
set_target_properties(skerry_tables skerry_new_set PROPERTIES CXX_STANDARD 17)

foreach(module skerry_tables skerry_new_set)
  target_include_directories(${module} PRIVATE include)
  target_link_libraries(${module} PRIVATE skerry_internal)
  list(APPEND modules ${module})
endforeach()
