# Unit tests use GoogleTest. Tests of whole jobs use pytest. Both run under ctest.
find_package(GTest CONFIG REQUIRED)
find_program(LOCKSTEP_TEST_PYTHON python3 DOC "A Python with the packages in .ci/packages/python.txt")

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/lib")
add_custom_target(tests)
add_custom_target(benchmarks)
add_custom_target(unit_tests)
add_dependencies(tests unit_tests)

set(limit_of_units 420)
if(CMAKE_BUILD_TYPE STREQUAL "Sanitized")
  set(limit_of_units 720)
endif()

# lockstep_unit_test(NAME [DEPENDS ...]): NAME_test, from every *_test.cpp file in the current folder.
function(lockstep_unit_test name)
  cmake_parse_arguments(ARG "" "" "DEPENDS" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
  add_executable(${name}_test ${sources})
  # Optimising test code would triple its compile time.
  target_compile_options(${name}_test PRIVATE -O0)
  target_include_directories(${name}_test PRIVATE "${PROJECT_SOURCE_DIR}/tests")
  target_link_libraries(${name}_test PRIVATE ${ARG_DEPENDS} GTest::gtest GTest::gtest_main)
  add_dependencies(unit_tests ${name}_test)
  add_test(NAME ${name}_unit COMMAND ${name}_test --gtest_brief=1 WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  set_tests_properties(${name}_unit PROPERTIES LABELS unit TIMEOUT ${limit_of_units})
endfunction()

set(mpis "")
foreach(abi IN LISTS LOCKSTEP_MPIS)
  list(APPEND mpis "{\"name\": \"${abi}\", \"cc\": \"${LOCKSTEP_${abi}_MPICC}\", \"cxx\": \"${LOCKSTEP_${abi}_MPICXX}\", \
\"fortran\": \"${LOCKSTEP_${abi}_MPIFORT}\", \"mpirun\": \"${LOCKSTEP_${abi}_MPIRUN}\"}")
endforeach()
list(JOIN mpis ", " mpis)
file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/tests/mpis.json" CONTENT "[${mpis}]\n")

# lockstep_pytest(SUITE LABEL SECONDS [CONFIGURATIONS ...] [ENVIRONMENT ...]): the test SUITE_LABEL.
function(lockstep_pytest suite label seconds)
  cmake_parse_arguments(ARG "" "" "ENVIRONMENT" ${ARGN})
  add_test(NAME ${suite}_${label} COMMAND "${LOCKSTEP_TEST_PYTHON}" -m pytest -rfEs --skipped-status=77 "tests/${suite}"
           WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}" ${ARG_UNPARSED_ARGUMENTS})
  set_tests_properties(${suite}_${label} PROPERTIES LABELS ${label} TIMEOUT ${seconds} SKIP_RETURN_CODE 77
                       ENVIRONMENT "LOCKSTEP_BUILD=${PROJECT_BINARY_DIR};${ARG_ENVIRONMENT}")
endfunction()

# A suite's limit in seconds: about twice its time on a loaded machine with two cores, and room for a job to hang.
set(limit_of_most 300)
foreach(suite capture cases collectives faults formats guest messages nccl random_programs run viewer)
  set(limit_of_${suite} 480)
endforeach()
set(limit_of_debug 660)
set(limit_of_replay 900)
set(limit_of_python_hooks 900)
# Nearly all of its tests are slow ones, which have twice this.
set(limit_of_other_stacks 600)

# Every folder here is a suite: its CMakeLists.txt is built and its test_*.py files run.
file(GLOB suites CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" */CMakeLists.txt */test_*.py)
list(TRANSFORM suites REPLACE "/.*" "")
list(REMOVE_DUPLICATES suites)
foreach(suite IN LISTS suites)
  if(EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/${suite}/CMakeLists.txt")
    add_subdirectory(${suite} EXCLUDE_FROM_ALL)
  endif()
  file(GLOB scripts "${suite}/test_*.py")
  if(scripts)
    if(NOT limit_of_${suite})
      set(limit_of_${suite} ${limit_of_most})
    endif()
    math(EXPR full "2 * ${limit_of_${suite}} + 240")
    lockstep_pytest(${suite} jobs ${limit_of_${suite}})
    lockstep_pytest(${suite} full ${full} CONFIGURATIONS full ENVIRONMENT LOCKSTEP_FULL_TESTS=1)
  endif()
endforeach()
