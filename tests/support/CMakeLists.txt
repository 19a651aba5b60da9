# What every job of the tests is started with.
add_library(yield_when_idle MODULE yield_when_idle.c finalize_together.c settle_before_kill.c tag_shared_memory.c)
target_link_libraries(yield_when_idle PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(tests yield_when_idle)
add_dependencies(benchmarks yield_when_idle)

add_library(file_system_stand_in MODULE file_system_stand_in.c)
set_target_properties(file_system_stand_in PROPERTIES C_VISIBILITY_PRESET default)
add_dependencies(tests file_system_stand_in)
