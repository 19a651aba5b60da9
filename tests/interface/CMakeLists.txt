lockstep_unit_test(interface DEPENDS lockstep_spool)
target_sources(interface_test PRIVATE "${PROJECT_SOURCE_DIR}/tracer/capture/front/launcher.cpp")
