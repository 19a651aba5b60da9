lockstep_unit_test(store DEPENDS lockstep_store long_run SQLite::SQLite3)
target_sources(store_test PRIVATE rich_job.cpp)
set_source_files_properties(fold_test.cpp PROPERTIES COMPILE_DEFINITIONS VERSION_1_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/version_1")
set_source_files_properties(devices_test.cpp format_test.cpp message_test.cpp snapshot_test.cpp PROPERTIES COMPILE_DEFINITIONS FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}")
