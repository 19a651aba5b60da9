add_library(long_run STATIC long_run.cpp)
target_include_directories(long_run PUBLIC "${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(long_run PUBLIC lockstep_model)
lockstep_unit_test(analysis DEPENDS lockstep_analysis long_run)
