add_executable(check_steps check_steps.cpp)
target_compile_options(check_steps PRIVATE -O0)
target_link_libraries(check_steps PRIVATE lockstep_analysis lockstep_store)
add_dependencies(tests check_steps)
