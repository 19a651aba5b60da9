cmake_minimum_required(VERSION 3.22)
project(Lockstep VERSION 0.1.0 DESCRIPTION "Monitor and replay tool for collective operations" LANGUAGES C CXX)

set(LOCKSTEP_VIEWER AUTO CACHE STRING "Build the desktop viewer: ON, OFF, or AUTO where its libraries are found")
set(LOCKSTEP_CUDA AUTO CACHE STRING "Build the CUDA code: ON, OFF, or AUTO where a toolkit is found")
option(LOCKSTEP_TESTS "Build the tests and benchmarks" OFF)
option(LOCKSTEP_WERROR "Treat compiler warnings as errors" OFF)

list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")
include(GNUInstallDirs)
include(Settings)
include(Targets)
include(Dependencies)
include(FindEveryMpi)
include(OptionalCuda)

foreach(part tracer/model tracer/rules tracer/launch tracer/spool tracer/store tracer/analysis collectives tracer/capture tracer/formats
        tracer/replay tracer/cli viewer samples packaging)
  file(GLOB present CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/${part}/CMakeLists.txt")
  if(present)
    add_subdirectory(${part})
  endif()
endforeach()

if(LOCKSTEP_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
