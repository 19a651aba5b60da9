lockstep_unit_test(replay DEPENDS lockstep_replay_plan)

add_executable(synthetic_traces synthetic_traces.cpp)
target_compile_options(synthetic_traces PRIVATE -O0)
target_link_libraries(synthetic_traces PRIVATE lockstep_store)

add_library(replay_stand_in_driver MODULE stand_in_driver.c)
set_target_properties(replay_stand_in_driver PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1
                      LIBRARY_OUTPUT_DIRECTORY "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/replay_driver")

add_dependencies(tests synthetic_traces replay_stand_in_driver)
