lockstep_unit_test(run DEPENDS lockstep_store)
target_sources(run_test PRIVATE "${PROJECT_SOURCE_DIR}/tracer/cli/watch_pace.cpp")
