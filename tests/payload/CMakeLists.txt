lockstep_unit_test(payload DEPENDS lockstep_payload lockstep_formats lockstep_store SQLite::SQLite3)

# It runs on the stand-in's driver or on the real one, by LD_LIBRARY_PATH.
add_executable(device_scans device_scans.cpp)
target_link_libraries(device_scans PRIVATE lockstep_payload gpu_api cuda_by_soname GTest::gtest)
set_target_properties(device_scans PROPERTIES SKIP_BUILD_RPATH ON)
add_dependencies(tests device_scans)

if(LOCKSTEP_HAS_CUDA AND CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12)
  add_library(driver_abi_check OBJECT abi_check.cpp)
  target_include_directories(driver_abi_check SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_include_directories(driver_abi_check PRIVATE "${PROJECT_SOURCE_DIR}/tracer")
  add_dependencies(tests driver_abi_check)
endif()
