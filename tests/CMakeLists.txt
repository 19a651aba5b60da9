# Unit tests use GoogleTest. Tests of whole jobs use pytest. Both run under ctest.
find_package(GTest CONFIG REQUIRED)
find_program(LOCKSTEP_TEST_PYTHON python3 DOC "A Python with the packages in .ci/packages/python.txt")

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/lib")
add_custom_target(tests)
add_custom_target(benchmarks)
add_custom_target(unit_tests)
add_dependencies(tests unit_tests)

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
  set_tests_properties(${name}_unit PROPERTIES LABELS unit TIMEOUT 900)
endfunction()

set(mpis "")
foreach(abi IN LISTS LOCKSTEP_MPIS)
  list(APPEND mpis "{\"name\": \"${abi}\", \"cc\": \"${LOCKSTEP_${abi}_MPICC}\", \"cxx\": \"${LOCKSTEP_${abi}_MPICXX}\", \
\"fortran\": \"${LOCKSTEP_${abi}_MPIFORT}\", \"mpirun\": \"${LOCKSTEP_${abi}_MPIRUN}\"}")
endforeach()
list(JOIN mpis ", " mpis)
file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/tests/mpis.json" CONTENT "[${mpis}]\n")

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
    add_test(NAME ${suite}_jobs COMMAND "${LOCKSTEP_TEST_PYTHON}" -m pytest -rs "tests/${suite}"
             WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
    set_tests_properties(${suite}_jobs PROPERTIES LABELS jobs TIMEOUT 3600
                         ENVIRONMENT "LOCKSTEP_BUILD=${PROJECT_BINARY_DIR}")
  endif()
endforeach()
