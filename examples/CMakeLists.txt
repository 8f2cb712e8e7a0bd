cmake_minimum_required(VERSION 3.22)
project(skerry_examples LANGUAGES CXX)

if(NOT TARGET skerry::skerry)
  find_package(skerry REQUIRED)
endif()
add_executable(filter filter.cpp)
target_link_libraries(filter PRIVATE skerry::skerry)
