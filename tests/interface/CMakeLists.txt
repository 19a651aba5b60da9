lockstep_unit_test(interface)
target_include_directories(interface_test PRIVATE "${PROJECT_SOURCE_DIR}/tracer")
