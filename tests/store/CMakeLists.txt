lockstep_unit_test(store DEPENDS lockstep_store lockstep_analysis)
target_sources(store_test PRIVATE rich_job.cpp)
