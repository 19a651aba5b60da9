add_library(yield_when_idle MODULE yield_when_idle.c)
target_link_libraries(yield_when_idle PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(tests yield_when_idle)
add_dependencies(benchmarks yield_when_idle)
