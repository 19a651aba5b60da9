lockstep_unit_test(workers DEPENDS lockstep_workers long_run Threads::Threads)
target_sources(workers_test PRIVATE wide_run.cpp ../store/rich_job.cpp)

add_library(die_on_cue MODULE die_on_cue.c)
set_target_properties(die_on_cue PROPERTIES C_VISIBILITY_PRESET default)
target_link_libraries(die_on_cue PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(tests die_on_cue)
